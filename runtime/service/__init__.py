"""`capsand serve`: the runtime behind HTTP, for many users at once.

`app` wraps each request in a `web.call.Call`, and passes it to its handler in `routes`. A `Service`
holds the state that outlives a request: workspaces and sessions (`state`), and runs and their queue
(`running`). Only the event loop touches that state, so it needs no lock. Blocking work, such as a
run or disk I/O, goes through `threads`, and is stopped if its task is cancelled.
"""
