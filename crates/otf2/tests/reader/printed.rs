//! Compares what the reader gives with what `otf2-print` shows, field by field.

use std::collections::HashMap;
use std::path::Path;

use laggard_otf2::{Archive, Attribute, Definition, Event, Value};

use crate::traces::otf2_print;

/// For each field of the reader, the labels under which it is printed.
const LABELS: &str = "region=Region request=Request threads=# Requested Threads stop=Stop Time \
    mode=Mode receiver=Receiver sender=Sender comm=Communicator tag=Tag root=Root sent=Sent \
    bytes=Length|Bytes|Bytes Request|Bytes Result op=Operation|Type received=Received \
    level=Level of Synchronicity window=Window group=Group remote=Remote paradigm=Model|Paradigm \
    team=Thread Team context=Calling Context handle=Handle flags=Operation Flags|Flags \
    operation=Matching Id name=Name|name ticks_per_second=Ticks per Seconds length=Length \
    global_offset=Global Offset kind=Type node=Parent events=# Events role=Role file=File \
    line=Begin parent=Parent group_a=Group A group_b=Group B io_paradigm=I/O Paradigm \
    source=Source code location parameter=Parameter value=Value creator=Creator";

/// For each label, the printed names in the order of their values.
const NAMES: [(&str, &str); 9] = [
    (
        "Operation",
        "BARRIER BCAST GATHER GATHERV SCATTER SCATTERV ALLGATHER ALLGATHERV ALLTOALL ALLTOALLV \
         ALLTOALLW ALLREDUCE REDUCE REDUCE_SCATTER SCAN EXSCAN REDUCE_SCATTER_BLOCK CREATE_HANDLE \
         DESTROY_HANDLE ALLOCATE DEALLOCATE CREATE_HANDLE_AND_ALLOCATE DESTROY_HANDLE_AND_DEALLOCATE",
    ),
    (
        "Role",
        "UNKNOWN FUNCTION WRAPPER LOOP CODE PARALLEL - - - - - - - - ATOMIC BARRIER \
         IMPLICIT_BARRIER - - - - - - COLL_ONE2ALL COLL_ALL2ONE COLL_ALL2ALL COLL_OTHER FILE_IO \
         POINT2POINT RMA DATA_TRANSFER ARTIFICIAL - - - ALLOCATE DEALLOCATE REALLOCATE \
         FILE_IO_METADATA",
    ),
    ("Paradigm Model", "UNKNOWN USER COMPILER OPENMP MPI - MEASUREMENT_SYSTEM"),
    ("Mode", "READ WRITE"),
    ("Mode", "- ON OFF"),
    ("Type", "ACCUMULATE INCREMENT"),
    ("Type", "- PROCESS"),
    ("Type", "- CPU_THREAD - METRIC COMM_LOCATIONS COMM_GROUP COMM_SELF"),
    ("Type", "UNKNOWN LOCATIONS REGIONS"),
];

/// The number that a printed value stands for.
fn number(label: &str, value: &str) -> u64 {
    let named = || {
        let mut lists = NAMES.iter().filter(|(labels, _)| labels.contains(label));
        lists.find_map(|(_, names)| names.split(' ').position(|name| name == value))
    };
    let flag = |name| match name {
        "PROCESS" | "NON_BLOCKING" | "GLOBAL_MEMBERS" | "PRE_CREATED" => 1,
        "MEMORY" | "COLLECTIVE" | "ALL_PROXY" => 2,
        other => panic!("unknown flag {other}"),
    };
    match value {
        "NONE" if label != "Root" => 0,
        "UNDEFINED" | "NONE" => u32::MAX.into(),
        _ if value.starts_with('{') => value[1..value.len() - 1].split(", ").map(flag).sum(),
        _ => {
            let leading = value.split(' ').next().unwrap().parse().ok();
            let id = || value.split_once('<')?.1.split_once('>')?.0.parse().ok();
            let found = leading.or_else(id).or_else(|| named().map(|value| value as u64));
            found.unwrap_or_else(|| panic!("cannot read {label}: {value}"))
        }
    }
}

/// Splits at the commas that are outside quotes and brackets, and drops what is quoted.
fn split(text: &str) -> Vec<String> {
    let mut parts = vec![String::new()];
    let mut depth = 0;
    let mut quoted = false;
    for letter in text.chars() {
        match letter {
            '"' => quoted = !quoted,
            _ if quoted => {}
            ',' if depth == 0 => parts.push(String::new()),
            _ => {
                depth += i32::from("({".contains(letter)) - i32::from(")}".contains(letter));
                parts.last_mut().unwrap().push(letter);
            }
        }
    }
    parts.iter().map(|part| part.trim().to_owned()).collect()
}

/// Compares the name and every numeric field of a record, as `Debug` shows them, with a printed line.
fn assert_fields(debug: &str, line: &str) {
    let (name, fields) = debug.split_once(" { ").unwrap_or((debug, ""));
    let printed_name = line.split(' ').next().unwrap().replace('_', "");
    let printed_name = printed_name.replace("UINT64", "UNSIGNEDINT");
    assert_eq!(name.to_uppercase(), printed_name, "{line}");
    let printed = split(line);
    for (field, value) in fields.split([',', '}']).filter_map(|f| f.trim().split_once(": ")) {
        let Ok(value) = value.parse::<u64>() else { continue };
        if field == "id" {
            assert_eq!(line.split_whitespace().nth(1), Some(&*value.to_string()), "{line}");
            continue;
        }
        let labels = format!(" {LABELS} end=");
        let labels = labels.split_once(&format!(" {field}=")).unwrap().1.split_once('=').unwrap().0;
        let shown = labels.rsplit_once(' ').unwrap().0.split('|').find_map(|label| {
            let values = printed.iter().filter_map(|part| part.split_once(": "));
            let is_label = |start: &&str| start.rsplit("  ").next() == Some(label);
            values.into_iter().find(|(start, _)| is_label(start)).map(|v| number(label, v.1.trim()))
        });
        assert_eq!(Some(value), shown, "{field} of {debug}\n{line}");
    }
}

fn assert_attribute(attribute: Attribute, printed: &str) {
    let parts: Vec<_> = printed.trim_matches(['(', ')']).split(';').map(str::trim).collect();
    assert_eq!(u64::from(attribute.id), number("", parts[0]), "{printed}");
    let value = match parts[1] {
        "FLOAT" | "DOUBLE" => Value::Float(parts[2].parse().unwrap()),
        kind if kind.starts_with("UINT") => Value::Unsigned(parts[2].parse().unwrap()),
        kind if kind.starts_with("INT") && kind.len() < 6 => {
            Value::Signed(parts[2].parse().unwrap())
        }
        _ => Value::Reference(number("", parts[2])),
    };
    assert_eq!(attribute.value, value, "{printed}");
}

fn table(text: &str) -> impl Iterator<Item = &str> {
    text.lines().skip_while(|line| !line.starts_with("-----")).skip(1).filter(|l| !l.is_empty())
}

/// The records that are not decoded must at least keep to one printed name for each kind.
fn assert_same_kind(names: &mut HashMap<u8, String>, kind: u8, line: &str) {
    let name = line.split(' ').next().unwrap();
    assert_eq!(names.entry(kind).or_insert_with(|| name.into()), name);
}

/// Gives the locations.
fn assert_definitions(archive: &Archive, anchor: &Path) -> Vec<u64> {
    let printed = otf2_print(&["-G"], anchor);
    let mut lines = table(&printed);
    let mut locations = Vec::new();
    let mut names = HashMap::new();
    let mut compare = |definition| {
        let line = lines.next().unwrap();
        match &definition {
            Definition::Other { kind } => return assert_same_kind(&mut names, *kind, line),
            Definition::String { id, text } => {
                return assert!(line.ends_with(&format!(" {id}  \"{text}\"")), "{line}");
            }
            Definition::Location { id, .. } => locations.push(*id),
            Definition::Group { members, .. } => {
                let shown = split(
                    line.split_once(" Member").unwrap().1.split_once(": ").map_or("", |m| m.1),
                );
                let shown = shown.iter().filter(|member| !member.is_empty());
                assert_eq!(*members, shown.map(|member| number("", member)).collect::<Vec<_>>());
            }
            _ => {}
        }
        assert_fields(&format!("{definition:?}"), line);
    };
    archive.read_definitions(&mut compare).unwrap();
    assert_eq!(lines.next(), None);
    locations
}

/// Compares all definitions and all events, and gives the number of events.
pub fn assert_reads_as_printed(anchor: &Path) -> usize {
    let archive = Archive::open(anchor).unwrap();
    let printed = otf2_print(&[], anchor);
    // Each location's lines, each with the attributes that are printed below it.
    let (mut by_location, mut last) = (HashMap::<u64, Vec<(&str, &str)>>::new(), 0);
    for line in table(&printed) {
        if let Some(list) = line.trim_start().strip_prefix("ADDITIONAL ATTRIBUTES: ") {
            by_location.get_mut(&last).unwrap().last_mut().unwrap().1 = list;
        } else {
            last = line.split_whitespace().nth(1).unwrap().parse().unwrap();
            by_location.entry(last).or_default().push((line, ""));
        }
    }

    let mut buffer = Vec::new();
    let mut names = HashMap::new();
    let mut count = 0;
    for location in assert_definitions(&archive, anchor) {
        let mut lines = by_location.remove(&location).unwrap_or_default().into_iter();
        let local = archive.local_definitions(location, &mut buffer).unwrap();
        let mut events = archive.events(location, &local, &mut buffer).unwrap();
        let mut compare = |record: laggard_otf2::EventRecord| {
            let (line, list) = lines.next().unwrap();
            assert_eq!(line.split_whitespace().nth(2), Some(&*record.time.to_string()), "{line}");
            match record.event {
                Event::Other { kind } => assert_same_kind(&mut names, kind, line),
                Event::Unknown { .. } => assert!(line.starts_with("UNKNOWN"), "{line}"),
                event => assert_fields(&format!("{event:?}"), line),
            }
            let list: Vec<_> = split(list).into_iter().filter(|part| !part.is_empty()).collect();
            assert_eq!(record.attributes.count(), list.len(), "{line}");
            record.attributes.zip(list).for_each(|(read, shown)| assert_attribute(read, &shown));
            count += 1;
        };
        while events.read_chunk(&mut compare).unwrap() {}
        assert_eq!(lines.next(), None);
    }
    assert!(by_location.is_empty());
    count
}
