# modules: pandas pyarrow openpyxl xlsxwriter lxml
import pandas as pd

frame = pd.DataFrame({"port": ["Oslo", "Bodø"], "tonnes": [3, 4]})
for engine in ["openpyxl", "xlsxwriter"]:
    frame.to_excel(f"{engine}.xlsx", engine=engine, index=False)
    print(pd.read_excel(f"{engine}.xlsx").to_dict("list"))
with pd.ExcelWriter("openpyxl.xlsx", mode="a", engine="openpyxl") as book:
    frame.to_excel(book, sheet_name="more")
print(pd.ExcelFile("openpyxl.xlsx").sheet_names)
for kind in ["parquet", "feather", "pickle", "xml"]:
    getattr(frame, f"to_{kind}")(f"frame.{kind}")
    print(kind, getattr(pd, f"read_{kind}")(f"frame.{kind}")["tonnes"].sum())
