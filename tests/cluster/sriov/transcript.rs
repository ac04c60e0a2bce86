//! The requests and answers that the model of igb is held to, on the real drivers.

use ferrule_lab::Lab;

const TRANSCRIPT: &str = include_str!("../../../sriov-cni/tests/cards/igb.txt");

/// `ip` leaves out a permanent address that is the present one.
const PLAY: &str = r#"
    ip -batch - <<<$'link set pf0v0 address 02:00:00:00:00:0a\nlink set pf0v0 up\nlink set pf0v0 down'
    while read -r line; do
        answer=$(ip link set ${line% =>*} 2>&1) && answer=ok
        printf '"%s => %s"' "${line% =>*}" "${answer##*: }"
        ip -json -batch - <<<$'link show pf0\nlink show pf0v0'
    done | jq -nr '[inputs] | range(0; length; 3) as $at | .[$at + 1][0].vfinfo_list[0] as $vf | .[$at + 2][0] as $link |
        "\(.[$at]) | entry \($vf.address[15:]), address \($link.address[15:]), " +
        "permanent \(($link.permaddr // $link.address)[15:]), vlan \($vf.vlan_list[0].vlan // 0), " +
        "rate \($vf.rate.max_tx // 0), spoofchk \($vf.spoofchk), trust \($vf.trust)"'"#;

#[test]
#[ignore = "needs the lab: make test"]
fn igb_gives_the_answers_of_the_transcript() {
    let played = Lab::vm().node().sh_with(PLAY, TRANSCRIPT);
    assert!(played == TRANSCRIPT.trim_end(), "the lab gives:\n{played}");
}
