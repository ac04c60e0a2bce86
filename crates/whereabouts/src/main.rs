//! The `whereabouts` IPAM plugin.

/// An ELF note, which the linker puts in the file's first page. `sriov` knows this binary by it.
#[used]
#[expect(unsafe_code, reason = "a section's name is unchecked")]
#[unsafe(link_section = ".note.ferrule")]
static NOTE: Note = Note { sizes_and_kind: [20, 0, 1], owner: *ferrule_whereabouts::MARK };

#[repr(C)]
struct Note {
    sizes_and_kind: [u32; 3],
    owner: [u8; 20],
}

fn main() -> std::process::ExitCode {
    ferrule_k8s::use_built_in_resolvers();
    ferrule_cni::main(&ferrule_whereabouts::Whereabouts::default())
}
