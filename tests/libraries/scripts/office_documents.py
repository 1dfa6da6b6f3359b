# modules: docx pptx PIL
import docx
import pptx
from PIL import Image, ImageDraw, ImageFont

logo = Image.new("RGB", (200, 60), "white")
font = ImageFont.truetype("DejaVuSans.ttf", 24)
ImageDraw.Draw(logo).text((5, 5), "Harbour", "black", font)
logo.save("logo.png")
report = docx.Document()
report.add_heading(font.getname()[0])
report.add_picture("logo.png")
report.save("report.docx")
deck = pptx.Presentation()
deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_picture("logo.png", 0, 0)
deck.save("deck.pptx")
print(docx.Document("report.docx").paragraphs[0].text, len(pptx.Presentation("deck.pptx").slides))
