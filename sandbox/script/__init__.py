"""The code inside a script's worker. A script can change any of it, so the host trusts none of it.

The fork server loads this code, and never sees a script. A worker compiles its script under the
policy, runs it with proxies in place of the grants, and tells the host how it ended.
"""
