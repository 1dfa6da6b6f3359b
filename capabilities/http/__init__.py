"""`Http`: requests to the hosts that the application has listed.

A script never gets a socket. The application's process makes each request, to an address that it
has checked, and adds the application's secret headers on the way.
"""
