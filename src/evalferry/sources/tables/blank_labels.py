"""Points to the rows whose label was left blank."""

from evalferry.diagnostics import plural, show, warn
from evalferry.sources.tables.joins import Part


def warn_of_blank_labels(parts: list[Part]) -> None:
    """Names each table's first row without a label, unless another row gives that case one."""
    labels = {part: part.table.columns[part.layout.label].names() for part in parts if part.layout.label is not None}
    if not any("" in cells for cells in labels.values()):
        return
    labelled = {name for part, cells in labels.items() for name, cell in zip(part.ids, cells, strict=True) if cell}
    for part in labels:
        if blank := [row for row, name in enumerate(part.ids) if name not in labelled]:
            count, row = len({part.ids[row] for row in blank}), blank[0]
            message = (
                f"the label is blank for {plural(count, 'case')} (first: {show(part.ids[row])}), left unscored; "
                "fill it in, or remove the row"
            )
            warn("BLANK_LABEL", message, part.table.origin_of(row), part.table.line_of(row))
