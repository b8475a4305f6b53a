//! The page around the pictures. All text goes through [`escaped`].

use super::plot::Svg;

const STYLE: &str = include_str!("page.css");

pub(super) struct Page(String);

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

impl Page {
    pub(super) fn new(title: &str) -> Self {
        let title = escaped(title);
        Self(format!(
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>{title}</title>\n<style>\n{STYLE}</style>\n<main>\n<h1>{title}</h1>\n"
        ))
    }

    pub(super) fn heading(&mut self, text: &str) {
        self.0 += &format!("<h2>{}</h2>\n", escaped(text));
    }

    pub(super) fn paragraph(&mut self, text: &str) {
        self.0 += &format!("<p>{}</p>\n", escaped(text));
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

    /// The first row is the heading. A table with no other is left out.
    pub(super) fn collapsed_table(&mut self, title: &str, rows: &[Vec<String>]) {
        let row = |(number, cells): (usize, &Vec<String>)| {
            let tag = if number == 0 { "th" } else { "td" };
            format!(
                "<tr>{}</tr>\n",
                String::from_iter(cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escaped(cell))))
            )
        };
        if rows.len() > 1 {
            let rows = String::from_iter(rows.iter().enumerate().map(row));
            self.0 +=
                &format!("<details><summary>{}</summary><table>\n{rows}</table></details>\n", escaped(title));
        }
    }

    pub(super) fn finish(self) -> String {
        self.0 + "</main>\n</html>\n"
    }
}
