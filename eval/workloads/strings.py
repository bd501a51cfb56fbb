"""Builds pages of up to 90 KB by concatenation, which copies the text so far at every step."""

total = 0
for page in range(400):
    text = ""
    for row in range(50 + page * 37 % 550):
        cells = "".join(f"<td>{page * row + column}</td>" for column in range(10))
        text = text + "<tr>" + cells + "</tr>\n"
    total += len(text)
print(total)
