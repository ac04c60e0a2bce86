//! A CNI plugin that attaches nothing, so that only its caller is measured.
//!
//! While the file `gate` beside it is locked, an ADD waits there, and says so in the folder `waiting`.

use std::fs::File;
use std::{env, io, process};

fn main() -> io::Result<()> {
    io::copy(&mut io::stdin(), &mut io::sink())?;
    let variable = |name| env::var(name).unwrap_or_default();
    match variable("CNI_COMMAND").as_str() {
        "VERSION" => println!(r#"{{"cniVersion":"1.0.0","supportedVersions":["1.0.0"]}}"#),
        "ADD" => {
            let home = env::current_exe()?;
            if let Ok(gate) = File::open(home.with_file_name("gate")) {
                File::create(home.with_file_name("waiting").join(variable("CNI_CONTAINERID")))?;
                gate.lock_shared()?;
            }
            // A new address each time, or the API server would skip the write of the status.
            let address = format!("2001:db8::{:x}/64", process::id() & 0xffff);
            let (name, sandbox) = (variable("CNI_IFNAME"), variable("CNI_NETNS"));
            println!(
                r#"{{"cniVersion":"1.0.0","interfaces":[{{"name":"{name}","sandbox":"{sandbox}"}}],
                    "ips":[{{"address":"{address}","interface":0}}]}}"#
            );
        }
        _ => {}
    }
    Ok(())
}
