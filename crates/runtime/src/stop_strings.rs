//! Ends a reply at a string, however the tokens happen to cut it.

/// Passes text on up to the first of some strings, holding back only what could still become one.
pub(crate) struct StopStrings<'a> {
    strings: &'a [String],
    held: String,
    found: bool,
}

impl<'a> StopStrings<'a> {
    /// Empty strings stop nothing.
    pub fn new(strings: &'a [String]) -> Self {
        Self { strings, held: String::new(), found: false }
    }

    /// Whether one has been found. Nothing more is passed on then.
    pub fn found(&self) -> bool {
        self.found
    }

    /// Takes more text, and gives what is now known to belong to the reply.
    pub fn push(&mut self, text: &str) -> String {
        if self.found {
            return String::new();
        }
        self.held += text;
        let strings = || self.strings.iter().filter(|string| !string.is_empty());
        // The first to be complete counts, as it would if the text came letter by letter.
        let span = |string: &String| self.held.find(string).map(|start| (start + string.len(), start));
        if let Some((_, start)) = strings().filter_map(span).min() {
            self.found = true;
            self.held.truncate(start);
            return std::mem::take(&mut self.held);
        }
        let may_begin_one = |&at: &usize| strings().any(|string| string.starts_with(&self.held[at..]));
        let doubtful = self.held.char_indices().map(|(at, _)| at).find(may_begin_one);
        self.held.drain(..doubtful.unwrap_or(self.held.len())).collect()
    }

    /// What was held back when the text ended.
    pub fn finish(self) -> String {
        self.held
    }
}

#[cfg(test)]
mod tests {
    use super::StopStrings;

    #[test]
    fn the_text_ends_at_the_first_string_wherever_it_is_cut() {
        let strings = ["aab", "é\n", "", "one two", "e t"].map(String::from);
        for (text, reply, found) in [
            ("xaaab y", "xa", true),
            ("café\naab", "caf", true),
            ("aab", "", true),
            ("one two", "on", true),
            ("a ab éé aa", "a ab éé aa", false),
        ] {
            let characters: Vec<char> = text.chars().collect();
            for length in 1..=characters.len() {
                let mut stop = StopStrings::new(&strings);
                let given: String =
                    characters.chunks(length).map(|piece| stop.push(&String::from_iter(piece))).collect();
                assert_eq!((stop.found(), given + &stop.finish()), (found, reply.to_owned()));
            }
        }
    }

    #[test]
    fn only_what_could_become_a_string_is_held_back() {
        let strings = ["END".to_owned()];
        let mut stop = StopStrings::new(&strings);
        assert_eq!(["one E", "N", "X", "EEN"].map(|piece| stop.push(piece)), ["one ", "", "ENX", "E"]);
    }
}
