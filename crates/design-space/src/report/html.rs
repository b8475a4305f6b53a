//! The page around the pictures. All text goes through [`escaped`].

use plotters::style::RGBColor;

use super::plot::Svg;

const STYLE: &str = include_str!("page.css");

#[derive(Default)]
pub(super) struct Page(String);

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

impl Page {
    pub(super) fn heading(&mut self, text: &str) {
        self.0 += &format!("<h2>{}</h2>\n", escaped(text));
    }

    pub(super) fn paragraph(&mut self, text: &str) {
        self.0 += &format!("<p>{}</p>\n", escaped(text));
    }

    /// The finding that a reader should take away.
    pub(super) fn lead(&mut self, text: &str) {
        self.0 += &format!("<p class=\"lead\">{}</p>\n", escaped(text));
    }

    /// Large numbers, each with what it is.
    pub(super) fn figures(&mut self, figures: &[(String, String)]) {
        let figure = |(number, meaning): &(String, String)| {
            format!("<li><b>{}</b> {}</li>", escaped(number), escaped(meaning))
        };
        self.0 += &format!("<ul>{}</ul>\n", String::from_iter(figures.iter().map(figure)));
    }

    pub(super) fn chart(&mut self, title: &str, svg: &Svg, caption: &str) {
        self.figure("half", title, svg, caption);
    }

    pub(super) fn wide_chart(&mut self, title: &str, svg: &Svg, caption: &str) {
        self.figure("whole", title, svg, caption);
    }

    fn figure(&mut self, class: &str, title: &str, svg: &Svg, caption: &str) {
        let picture =
            svg.as_ref().map_or_else(|error| format!("<p>Not drawn: {}</p>", escaped(error)), String::clone);
        let [title, caption] = [title, caption].map(escaped);
        self.0 += &format!(
            "<figure class=\"{class}\"><h3>{title}</h3>\n{picture}<figcaption>{caption}</figcaption></figure>\n"
        );
    }

    /// Names with their colours.
    pub(super) fn legend<'a>(&mut self, entries: impl Iterator<Item = (&'a str, RGBColor)>) {
        let entry = |(name, RGBColor(red, green, blue))| {
            format!(
                "<span><i style=\"background: #{red:02x}{green:02x}{blue:02x}\"></i>{}</span>",
                escaped(name)
            )
        };
        self.0 += &format!("<p class=\"legend\">{}</p>\n", String::from_iter(entries.map(entry)));
    }

    pub(super) fn open_table(&mut self, title: &str, rows: &[Vec<String>], words: &[usize]) {
        self.table("<details open>", title, rows, words);
    }

    pub(super) fn collapsed_table(&mut self, title: &str, rows: &[Vec<String>], words: &[usize]) {
        self.table("<details>", title, rows, words);
    }

    /// The first row is the heading, and a table with no other is left out. Columns of `words` go to the left.
    fn table(&mut self, opening: &str, title: &str, rows: &[Vec<String>], words: &[usize]) {
        let row = |(number, cells): (usize, &Vec<String>)| {
            let tag = if number == 0 { "th" } else { "td" };
            let cell = |(column, text): (usize, &String)| {
                let class = if words.contains(&column) { " class=\"words\"" } else { "" };
                format!("<{tag}{class}>{}</{tag}>", escaped(text))
            };
            format!("<tr>{}</tr>\n", String::from_iter(cells.iter().enumerate().map(cell)))
        };
        if rows.len() > 1 {
            let rows = String::from_iter(rows.iter().enumerate().map(row));
            self.0 +=
                &format!("{opening}<summary>{}</summary><table>\n{rows}</table></details>\n", escaped(title));
        }
    }

    pub(super) fn finish(self, title: &str) -> String {
        let (title, body) = (escaped(title), self.0);
        format!(
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>{title}</title>\n<style>\n{STYLE}</style>\n<main>\n<h1>{title}</h1>\n{body}</main>\n</html>\n"
        )
    }
}
