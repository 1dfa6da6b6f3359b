"""One script, run many times: `SandboxRuntime.map` and `capsand batch`."""
