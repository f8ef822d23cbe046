"""One-page PDFs with text at given positions, fonts of their own and annotations."""

HELVETICA = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"


def at(x, y, text, size=10, font="F"):
    """The operators that draw text, `y` points below the top of the page."""
    return f"BT /{font} {size} Tf {x} {842 - y} Td ({text}) Tj ET "


def stream(content):
    return f"<</Length {len(content)}>>stream\n{content}\nendstream"


def page(content, *extra, font=HELVETICA, entries="", catalog=""):
    """`font` is /G, and the `extra` objects are numbered from 5."""
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R"
        f"/Resources<</Font<</F {HELVETICA}/G {font}>>>>{entries}>>",
        stream(content),
        *extra,
    ]
    data, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(data):010} 00000 n \n"
        data += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(objects) + 1
    end = (
        f"xref\n0 {size}\n{table}trailer<</Size {size}/Root 1 0 R>>\nstartxref\n{len(data)}\n%%EOF"
    )
    return (data + end).encode("latin-1")
