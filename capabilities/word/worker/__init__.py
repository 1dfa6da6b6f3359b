"""Reading a Word file. It runs in a confined worker, and the host trusts none of it.

`package` unpacks the file's parts, and parses them with python-docx. That library's paragraphs
leave out text boxes, content controls, insertions, notes, equations and list numbers, so `reading`
walks the parsed XML instead. It produces the blocks of `model`, which `document` gives to the host.

A paragraph that has tracked changes is kept twice: with the changes accepted, and as a "redline",
in which they are marked.
"""
