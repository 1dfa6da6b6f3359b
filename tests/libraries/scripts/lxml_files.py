# modules: lxml
from lxml import etree, html

root = etree.Element("ships")
for name in ["Åsa", "Borg"]:
    etree.SubElement(root, "ship", name=name)
etree.ElementTree(root).write("ships.xml", encoding="utf-8", xml_declaration=True)
print(etree.parse("ships.xml").xpath("//ship/@name"))
print([element.tag for _, element in etree.iterparse("ships.xml")])
with open("page.html", "w") as file:
    file.write("<p>one<p>two")
print([p.text for p in html.parse("page.html").iter("p")])
