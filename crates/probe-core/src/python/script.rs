//! Finds the script in an interpreter's command line, since that is what its user calls the program.

use laggard_format::libraries::is_python;

/// Modules that only run the script or module which follows their own options.
const RUNNERS: [&str; 3] = ["mpi4py", "mpi4py.run", "mpi4py.futures"];

/// The script's file name, or the module's name. `executable` is the file name of the process's
/// program, and `arguments` follow that. `None` if it is no interpreter, or runs a command or its input.
pub fn script_name<'a>(
    executable: &str,
    mut arguments: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    is_python(executable).then_some(())?;
    loop {
        let argument = arguments.next()?;
        let letters = match argument {
            "-" => return None,
            "--" => return file_name(arguments.next()?),
            // These have a value. All but the first are mpi4py's.
            "--check-hash-based-pycs" | "-rc" | "--rc" | "-p" | "-profile" | "--profile" => {
                arguments.next();
                continue;
            }
            _ if argument.starts_with("--") => continue,
            _ => match argument.strip_prefix('-') {
                Some(letters) => letters,
                None => return file_name(argument),
            },
        };
        // Letters can be joined, and the first that has a value takes the rest or the next argument.
        let Some(at) = letters.find(['c', 'm', 'W', 'X']) else { continue };
        let (letter, rest) = letters[at..].split_at(1);
        let value = if rest.is_empty() { arguments.next()? } else { rest };
        match letter {
            "c" => return None,
            "m" if !RUNNERS.contains(&value) => return Some(value),
            _ => {}
        }
    }
}

fn file_name(path: &str) -> Option<&str> {
    std::path::Path::new(path).file_name()?.to_str()
}

#[test]
fn the_script_is_found_behind_any_options() {
    for (command, expected) in [
        ("python3.11 /home/a/heat.py -m 3", Some("heat.py")),
        ("python3.13t -uB -X dev -Wignore heat.py", Some("heat.py")),
        ("python -um model.run input", Some("model.run")),
        ("python3 -m mpi4py -rc threads=False heat.py", Some("heat.py")),
        ("python3 -mmpi4py.futures -m model", Some("model")),
        ("pypy3 -- -odd.py", Some("-odd.py")),
        ("python3 -c pass heat.py", None),
        ("python3 - heat.py", None),
        ("python3 -u", None),
        ("pythonic heat.py", None),
        ("lmp -in heat.py", None),
    ] {
        let mut words = command.split(' ');
        assert_eq!(script_name(words.next().unwrap(), words), expected, "{command}");
    }
}
