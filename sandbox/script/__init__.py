"""What runs inside a script's worker. A script can change any of it, so the host trusts none.

The fork server loads this code before it has seen any script. A worker compiles its script under
the policy, runs it among proxies of the grants, and tells the host how it ended.
"""
