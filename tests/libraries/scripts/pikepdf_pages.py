# modules: pikepdf reportlab pypdf
import pikepdf
import pypdf
from reportlab.pdfgen.canvas import Canvas

canvas = Canvas("two.pdf")
for word in ["first", "second"]:
    canvas.drawString(72, 720, word)
    canvas.showPage()
canvas.save()
with pikepdf.open("two.pdf", allow_overwriting_input=True) as pdf:
    pdf.pages.reverse()
    pdf.save("two.pdf")
pypdf.PdfWriter(clone_from="two.pdf").write("copy.pdf")
print([page.extract_text().strip() for page in pypdf.PdfReader("copy.pdf").pages])
