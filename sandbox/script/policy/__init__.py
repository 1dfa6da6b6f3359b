"""The language layer. It gives early, helpful errors; the kernel is the boundary.

`transformer` checks a script's names and imports while it compiles, against the lists in `names`
and `allowed`. A name that is only known at run time is checked by `guards`, and text that is
evaluated by `dynamic` and `annotations`. Under the kernel boundary a script has the real standard
modules. Without it, `modules` gives it copies that hold only their harmless names.
"""
