//! Aligned columns that fit the terminal.

use console::{Alignment, Style, Term, measure_text_width, pad_str};
use t3threads_api::text;

const GAP: &str = "  ";
/// No column is squeezed below this.
const NARROWEST: usize = 10;

pub struct Cell(String, Style);

pub fn cell(text: impl AsRef<str>) -> Cell {
    styled(text, Style::new())
}

pub fn styled(text: impl AsRef<str>, style: Style) -> Cell {
    Cell(text::one_line(text.as_ref(), 500), style)
}

/// Columns with nothing in them are left out. The first is never cut, since it is there to be copied.
pub fn table(headings: &[&str], rows: Vec<Vec<Cell>>) -> String {
    let column_width =
        |column: usize| rows.iter().map(|row| measure_text_width(&row[column].0)).max().unwrap_or(0);
    let used =
        (0..headings.len()).map(|column| (column, column_width(column))).filter(|(_, width)| *width > 0);
    let mut columns: Vec<_> =
        used.map(|(column, width)| (column, width.max(headings[column].len()))).collect();
    let room = usize::from(Term::stdout().size().1);
    while columns.iter().map(|(_, width)| width + GAP.len()).sum::<usize>() > room + GAP.len()
        && let Some((_, widest)) =
            columns.iter_mut().skip(1).filter(|(_, width)| *width > NARROWEST).max_by_key(|(_, width)| *width)
    {
        *widest -= 1;
    }
    let heading = headings.iter().map(|heading| styled(heading, Style::new().dim())).collect();
    let line = |row: &Vec<Cell>| {
        let cells = columns.iter().map(|&(column, width)| {
            let Cell(text, style) = &row[column];
            let fitted =
                pad_str(text, width, Alignment::Left, Some("…").filter(|_| measure_text_width(text) > width));
            let shown = fitted.trim_end();
            format!(
                "{}{}",
                style.apply_to(shown),
                " ".repeat(width.saturating_sub(measure_text_width(shown)))
            )
        });
        cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
    };
    [heading].iter().chain(&rows).map(line).collect::<Vec<_>>().join("\n")
}
