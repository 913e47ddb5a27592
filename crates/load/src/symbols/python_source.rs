//! Gives Python functions their qualified names, which code objects have only from 3.11 on.
//!
//! They follow from the source: a `def` or `class` is within those before it that are indented less.

/// A function or class in a source file.
pub(super) struct Definition {
    name: String,
    qualified_name: String,
    is_class: bool,
    indentation: usize,
    /// That of its first decorator, as in its code object.
    first_line: u32,
    /// The first line after it.
    end_line: u32,
}

impl Definition {
    /// The qualified name of something that is defined within it.
    fn qualify(&self, name: &str) -> String {
        let between = if self.is_class { "." } else { ".<locals>." };
        format!("{}{between}{name}", self.qualified_name)
    }
}

/// The qualified name of the code that begins on a line. `None` if the source has no such code there,
/// as when it has been edited.
pub(super) fn qualified_name(definitions: &[Definition], name: &str, line: u32) -> Option<String> {
    if name.starts_with('<') {
        let around = definitions.iter().rfind(|own| own.first_line < line && line < own.end_line);
        return Some(around?.qualify(name));
    }
    let own = definitions.iter().find(|own| own.first_line == line && own.name == name)?;
    Some(own.qualified_name.clone())
}

/// All definitions, in their order.
pub(super) fn definitions(source: &str) -> Vec<Definition> {
    let mut all: Vec<Definition> = Vec::new();
    // The indices of those that the present line is in.
    let mut open: Vec<usize> = Vec::new();
    let mut decorated_since = None;
    for (number, line) in statements(source) {
        let text = line.trim_start();
        let indentation = line.len() - text.len();
        while let Some(ended) = open.pop_if(|&mut index| all[index].indentation >= indentation) {
            all[ended].end_line = number;
        }
        if text.starts_with('@') {
            decorated_since.get_or_insert(number);
            continue;
        }
        let first_line = decorated_since.take().unwrap_or(number);
        let mut words = text.split_whitespace().skip_while(|&word| word == "async");
        let (Some(keyword @ ("def" | "class")), Some(rest)) = (words.next(), words.next()) else {
            continue;
        };
        let name = rest.split(['(', ':']).next().unwrap_or_default();
        let qualified_name = open.last().map_or(name.to_owned(), |&outer| all[outer].qualify(name));
        open.push(all.len());
        all.push(Definition {
            name: name.to_owned(),
            qualified_name,
            is_class: keyword == "class",
            indentation,
            first_line,
            end_line: u32::MAX,
        });
    }
    all
}

/// The lines on which a statement begins, with their numbers.
fn statements(source: &str) -> impl Iterator<Item = (u32, &str)> {
    let mut nesting = Nesting::default();
    (1..).zip(source.lines()).filter(move |(_, line)| {
        let begins = !nesting.is_within_statement();
        nesting.pass(line.as_bytes());
        begins && line.trim_start().chars().next().is_some_and(|first| first != '#')
    })
}

/// What is open at the end of a line.
#[derive(Default)]
struct Nesting {
    brackets: usize,
    /// What will end the present string.
    quotes: Option<&'static [u8]>,
    has_backslash: bool,
}

impl Nesting {
    fn is_within_statement(&self) -> bool {
        self.brackets > 0 || self.quotes.is_some() || self.has_backslash
    }

    fn pass(&mut self, mut line: &[u8]) {
        const QUOTES: [&[u8]; 4] = [b"\"\"\"", b"'''", b"\"", b"'"];
        self.has_backslash = false;
        while let Some(&first) = line.first() {
            let mut length = 1;
            match (self.quotes, first) {
                (_, b'\\') => {
                    self.has_backslash = line.len() == 1;
                    length = line.len().min(2);
                }
                (Some(quotes), _) if line.starts_with(quotes) => {
                    self.quotes = None;
                    length = quotes.len();
                }
                (Some(_), _) => {}
                (None, b'#') => return,
                (None, b'(' | b'[' | b'{') => self.brackets += 1,
                (None, b')' | b']' | b'}') => self.brackets = self.brackets.saturating_sub(1),
                (None, _) => {
                    self.quotes = QUOTES.into_iter().find(|quotes| line.starts_with(quotes));
                    length = self.quotes.map_or(1, <[u8]>::len);
                }
            }
            line = &line[length..];
        }
    }
}

#[test]
fn names_are_qualified_past_strings_brackets_and_comments() {
    let source = r#"class Grid(Base):
    """It's a grid.
class Wrong:
    """
    @cached(size=(1,
2))
    async def refine(self, mark="(#"):
# class Wrong:
        if self:
            def split(cell):
                return [half for half in cell]

def main(): pass
key = lambda cell: cell
"#;
    let all = definitions(source);
    let name = |name, line| qualified_name(&all, name, line);
    assert_eq!(name("refine", 5).unwrap(), "Grid.refine");
    assert_eq!(name("<listcomp>", 11).unwrap(), "Grid.refine.<locals>.split.<locals>.<listcomp>");
    assert_eq!(name("main", 13).unwrap(), "main");
    assert_eq!([name("<lambda>", 14), name("<module>", 1), name("refine", 10)], [None, None, None]);
}
