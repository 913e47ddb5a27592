//! `laggard schema`, against real output and another implementation of JSON Schema.

use crate::harness::{Mpi, shell};

#[test]
fn every_document_meets_its_schema_and_a_spoilt_one_does_not() {
    const CHECK: &str = r#"
import json, jsonschema, subprocess, sys
laggard, run, launcher = sys.argv[1:]
def printed(*words):
    return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)
for before, command, after in [
    ([], "compare", [run, run]), ([], "predict", [run]), ([], "sensitivity", [run]),
    ([launcher, "-n", "2"], "breakdown", ["--time-limit", "1s"]), ([], "doctor", []),
    ([], "jobs", [run, "nowhere"]),
    ([], "variables", ["--launcher", launcher]), ([], "report", [run]),
]:
    schema = printed(laggard, "schema", command)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    document = printed(*before, laggard, command, "--json", *after)
    validator.validate(document)
    assert set(document) <= set(schema["properties"]) and not validator.is_valid({})
document["waits"][0]["seconds"] = "long"
assert not validator.is_valid(document)
"#;
    let mpi = Mpi::any();
    let outcome = mpi.job("causes.c").args("fixed").run().succeeded();
    let (run, launcher) = (outcome.recording(), mpi.tool("mpirun"));
    shell(r#"/usr/bin/python3 -c "$1" "$0" "$2" "$3""#, &[CHECK, run.to_str().unwrap(), &launcher])
        .succeeded();
}
