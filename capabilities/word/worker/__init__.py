"""Reading a Word file. It runs in a confined worker, and the host trusts none of it.

python-docx resolves and parses the file's parts (`package`). Its paragraphs and runs pass over
text boxes, content controls, insertions, notes and equations, and know no list's numbers, so
`reading` walks the parsed XML instead. It gives the blocks of `model`, which `document` serves.
A paragraph that has tracked changes is kept twice: as if they were accepted, and as a redline.
"""
