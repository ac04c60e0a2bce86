use serde_json::Value;

use super::*;

/// Format 1, with made-up values. Every later version must read it.
const SAMPLE: &str = include_str!("../../tests/report-v1.json");
/// The same with the keys that came later, which a reader of format 1 may ignore.
const WAIVED: &str = include_str!("../../tests/report-v1-waived.json");

fn waived() -> Report {
    Report::parse(WAIVED.as_bytes()).unwrap()
}

fn sample() -> Report {
    Report::parse(SAMPLE.as_bytes()).unwrap()
}

fn with_verdicts(verdicts: &[Verdict]) -> Report {
    let mut report = sample();
    report.checks.truncate(verdicts.len());
    report.checks.iter_mut().for_each(|check| check.claimed = false);
    report.checks.iter_mut().zip(verdicts).for_each(|(check, &verdict)| check.verdict = verdict);
    report
}

#[test]
fn format_1_is_read_and_written_unchanged() {
    assert_eq!(serde_json::to_value(sample()).unwrap(), SAMPLE.parse::<Value>().unwrap());
    assert_eq!(serde_json::to_value(waived()).unwrap(), WAIVED.parse::<Value>().unwrap());
}

#[test]
fn the_committed_schema_describes_the_types() {
    let schema = serde_json::to_string_pretty(&schemars::schema_for!(Report)).unwrap() + "\n";
    let fresh = std::env::temp_dir().join("report.schema.json");
    if schema != SCHEMA {
        fs::write(&fresh, schema).unwrap();
        panic!("report.schema.json is stale; replace it with {}", fresh.display());
    }
}

#[test]
fn other_formats_and_other_files_are_refused_by_name() {
    for (text, expected) in [(r#"{"format": 2}"#, "format 2"), ("{}", "did not write it")] {
        let error = Report::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_run_is_green_only_with_a_pass_and_no_fault_and_junit_agrees() {
    use Verdict::*;
    let interrupted = Report { incomplete: Some("interrupted".into()), ..with_verdicts(&[Pass]) };
    for (report, green) in [
        (with_verdicts(&[Pass, Unsupported, Skipped]), true),
        (with_verdicts(&[Pass, Fail]), false),
        (with_verdicts(&[Pass, Error]), false),
        (with_verdicts(&[Skipped, Unsupported]), false),
        (with_verdicts(&[]), false),
        (interrupted, false),
        (waived(), true),
    ] {
        assert_eq!(report.is_green(), green, "{}", report.headline());
        let xml = junit::document(&report);
        let xml = roxmltree::Document::parse(&xml).unwrap();
        let count = |tag| xml.descendants().filter(|node| node.has_tag_name(tag)).count();
        assert_eq!(count("failure") + count("error") == 0, green);
        let suite = xml.root_element().first_element_child().unwrap();
        for (total, tag) in [
            ("tests", "testcase"),
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ] {
            assert_eq!(suite.attribute(total).unwrap(), count(tag).to_string());
        }
    }
}

#[test]
fn strings_from_devices_and_logs_stay_text() {
    const HOSTILE: &str = "javascript:x\"'><script>a</script>]]>&b;|[c](d)\n# e\0\x1b[2J\u{202e}";
    fn replace_strings(key: &str, value: &mut Value) {
        match value {
            Value::String(_) if ["platform", "verdict", "stage", "outcome"].contains(&key) => {}
            Value::String(text) => *text = HOSTILE.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| replace_strings(key, item)),
            Value::Object(map) => map.iter_mut().for_each(|(key, item)| replace_strings(key, item)),
            _ => {}
        }
    }
    let mut value = WAIVED.parse().unwrap();
    replace_strings("", &mut value);
    let report: Report = serde_json::from_value(value).unwrap();

    let (page, xml) = (html::page(&report), junit::document(&report));
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    assert!(!page.contains("href=\"javascript"));
    let parsed = roxmltree::Document::parse(&xml).unwrap();
    let case = parsed.descendants().find(|node| node.has_tag_name("testcase")).unwrap();
    assert_eq!(case.attribute("name").unwrap(), printable(HOSTILE));
    let summary = markdown::summary(&report);
    assert!(!summary.contains("\n# e"));
    let runs = matrix(&[(HOSTILE.into(), report.clone()), ("old".into(), sample())]);
    assert!(runs.contains("&lt;script&gt;") && !runs.contains("<script"));
    assert!(summary.contains(r"\<script\>a\</script\>\]\]\>\&b;\|\[c\](d) \# e"));
    for text in [page, xml, summary, runs, Comparison::new(&sample(), &report).to_string()] {
        assert!(!text.contains(['\0', '\x1b', '\u{202e}']));
    }
}

#[test]
fn the_page_links_captures_and_plots_every_attach() {
    let (report, page) = (sample(), html::page(&sample()));
    assert!(page.contains(r#"<a href="pcap/vlan.peer.pcap">"#) && page.contains("Emulated card"));
    let attaches: usize = report.checks.iter().map(|check| check.attach_ms.len()).sum();
    assert_eq!(page.matches("<circle").count(), attaches);
}

#[test]
fn a_regression_is_a_lost_pass_or_a_feature_that_now_misbehaves() {
    use Verdict::*;
    for was in Verdict::ALL {
        for is in Verdict::ALL {
            let changes = Comparison::new(&with_verdicts(&[was]), &with_verdicts(&[is]));
            let worse = (was == Pass && is != Pass) || (was, is) == (Unsupported, Fail);
            assert_eq!(changes.regressions.len(), usize::from(worse), "{was} -> {is}");
            assert_eq!(changes.improvements.len(), usize::from(was != Pass && is == Pass));
        }
    }
    let left_out = Comparison::new(&with_verdicts(&[Pass]), &with_verdicts(&[]));
    assert_eq!(left_out.regressions, ["vlan: pass -> not run"]);
}

#[test]
fn a_failing_check_that_gets_worse_is_a_regression() {
    let old = with_verdicts(&[Verdict::Fail]);
    let mut new = old.clone();
    new.rig.firmware = "9.9".into();
    new.checks[0].evidence.last_mut().unwrap().outcome = Outcome::Broken;
    let changes = Comparison::new(&old, &new);
    assert_eq!(changes.rig, [format!("Firmware: {} -> 9.9", old.rig.firmware)]);
    let claim = &old.checks[0].evidence.last().unwrap().claim;
    assert_eq!(changes.regressions, [format!("vlan: no longer: {claim}")]);
}

#[test]
fn percentiles_are_by_nearest_rank() {
    let values: Vec<f64> = (1..=200).rev().map(f64::from).collect();
    assert_eq!([50, 99, 100].map(|p| percentile(&values, p).unwrap()), [100.0, 198.0, 200.0]);
    assert_eq!((percentile(&[7.0], 50), percentile(&[], 50)), (Some(7.0), None));
}

/// The HTML, Markdown and JUnit files.
fn documents(report: &Report) -> [String; 3] {
    [html::page(report), markdown::summary(report), junit::document(report)]
}

#[test]
fn a_claim_that_was_skipped_or_not_selected_makes_the_run_incomplete() {
    let mut report = with_verdicts(&[Verdict::Pass, Verdict::Skipped]);
    report.claims = vec!["vlan".into()];
    assert!(report.is_green());
    report.claims.push("mtu".into());
    // This is all that a report without the list has.
    (report.checks[1].claimed, report.checks[1].reason) = (true, "needs a peer".into());
    assert!(!report.is_green());
    assert!(report.headline().starts_with("INCOMPLETE (claimed but not tested: mtu, spoofchk)"));
    for text in documents(&report) {
        assert!(text.contains("mtu (not selected), spoofchk (needs a peer)"), "{text}");
    }
    assert!(junit::document(&report).contains("errors=\"1\""));
}

#[test]
fn every_format_says_what_was_cut_short() {
    let quick = with_verdicts(&[Verdict::Pass]);
    let full = Report { options: crate::options::Options::full().listed(), ..quick.clone() };
    let narrow = Report { not_selected: vec!["qinq".into(), "mtu".into()], ..full.clone() };
    assert!(full.headline().starts_with("PASSED: "));
    assert!(documents(&full).iter().all(|text| !text.to_lowercase().contains("cut short")));
    for (report, what) in [(quick, "cycles 7 of 1000, frames 10 of 100."), (narrow, "qinq, mtu.")] {
        assert!(report.headline().starts_with("PASSED (cut short): "));
        assert!(documents(&report).iter().all(|text| text.contains(what)), "{what}");
    }
}

fn gap(part: &str) -> Finding {
    let (claim, observed) = (part.into(), "not tested: needs --disruptive".into());
    Finding { stage: Stage::Observed, outcome: Outcome::Note, claim, observed }
}

#[test]
fn a_pass_names_the_parts_that_it_left_out() {
    let whole = with_verdicts(&[Verdict::Pass]);
    let mut report = whole.clone();
    report.checks[0].evidence.push(gap("jumbo frames"));
    assert_eq!(Comparison::new(&whole, &report).regressions, ["vlan: left out: jumbo frames"]);
    assert_eq!(Comparison::new(&report, &report).regressions, [""; 0]);
    assert_eq!(report.remark(&report.checks[0]), "left out: jumbo frames");
    assert!(documents(&report).iter().all(|text| text.contains("vlan (jumbo frames)")));
}

#[test]
fn a_comparison_opens_with_differing_claims_and_blames_no_card_for_them() {
    let (old, mut new) = (sample(), sample());
    new.rig.firmware = "9.9".into();
    let qinq = &mut new.checks[2];
    (qinq.claimed, qinq.verdict) = (true, Verdict::Fail);
    qinq.reason.insert_str(0, CheckResult::CLAIMED_BUT);
    let changes = Comparison::new(&old, &new);
    let first = "Not like for like\n  The claims differ: only the second run claims qinq.\nRig\n";
    assert!(changes.to_string().starts_with(first), "{changes}");
    assert_eq!((changes.regressions.len(), changes.other.len()), (0, 1));
    assert_eq!(Comparison::new(&old, &old).unlike, [""; 0]);
}

#[test]
fn a_waived_failure_stays_visible_and_a_needless_waiver_is_named() {
    let report = waived();
    assert!(report.headline().starts_with("PASSED (1 failure waived, cut short): 1 pass, 1 fail"));
    assert!(report.caveats().contains(&("Waivers no longer needed", "vlan.".into())));
    for text in documents(&report) {
        for shown in ["waived (The emulator has no such filter.): not enforced", "is in slot 3"] {
            assert!(text.contains(shown), "{shown}: {text}");
        }
    }
}

#[test]
fn a_waivers_text_matches_in_any_case_and_with_pasted_spaces() {
    let mut report = waived();
    report.waivers[0].only = Some("Forged\u{a0}source".into());
    assert!(report.is_green());
}

#[test]
fn a_waiver_covers_no_new_fault_and_no_error() {
    let with = |outcome, claim: &str| {
        let (mut report, claim) = (waived(), claim.into());
        let finding = Finding { stage: Stage::Observed, outcome, claim, observed: String::new() };
        report.checks[1].evidence.push(finding);
        report
    };
    let mut worse = with(Outcome::Broken, "a plain frame passes");
    assert!(!worse.is_green());
    worse.waivers[0].only = None;
    assert!(worse.is_green());
    assert!(!with(Outcome::Note, Finding::CUT_OFF).is_green());

    worse.checks[1].verdict = Verdict::Error;
    assert!(!worse.is_green());
    assert_eq!(worse.needless_waivers().map(|it| &*it.check).collect::<Vec<_>>(), ["vlan"]);
}

#[test]
fn a_waiver_hides_no_untested_claim() {
    let mut report = waived();
    report.checks[1].evidence.push(gap(Finding::REST));
    report.claims.push("spoofchk".into());
    assert!(report.headline().starts_with("INCOMPLETE (claimed but not tested: spoofchk)"));
    assert!(report.caveats().contains(&("Parts left out", "spoofchk (the rest).".into())));
}

#[test]
fn a_waiver_is_needless_only_if_its_check_ran_whole() {
    let mut report = waived();
    report.checks[0].evidence.push(gap("jumbo frames"));
    report.checks[1].evidence.clear();
    report.checks[1].reason = "VF 0 has no carrier".into();
    assert_eq!(report.needless_waivers().count(), 0);
}

#[test]
fn a_waivers_text_does_not_cover_the_kernel_messages_that_an_old_report_only_counts() {
    for (count, green) in [(1, true), (11, false)] {
        let mut report = waived();
        let evidence = report.checks[1].evidence.iter_mut();
        evidence.for_each(|it| it.observed += &format!(" ({count} such lines)"));
        assert_eq!(report.is_green(), green);
    }
}

#[test]
fn the_matrix_has_each_check_of_any_run_and_shades_what_differs() {
    let mut later = waived();
    later.checks.remove(2);
    later.rig.firmware = "9.9".into();
    let page = matrix(&[("new".into(), later), ("old".into(), sample())]);
    let row = |name: &str| page.split("<tr").find(|row| row.contains(&format!(">{name}</th>")));
    for (name, differs, shown) in [
        ("Firmware", true, "9.9"),
        ("Kernel", false, "6.1.0"),
        ("qinq", true, "not run"),
        ("spoofchk", false, "waived"),
        ("vlan", false, "claimed"),
    ] {
        let row = row(name).unwrap();
        assert!(row.contains("differs") == differs && row.contains(shown), "{row}");
    }
    assert!(row("BIOS").is_none() && !page.contains("The claims differ"));
}

#[test]
fn the_page_plots_throughput_to_scale() {
    let mut report = sample();
    assert!(!html::page(&report).contains("Throughput"));
    let rate = |frame_bytes| Throughput {
        outward: true,
        frame_bytes,
        frames_per_second: 1e5,
        lost_percent: 2.0,
    };
    report.checks[0].throughput = vec![rate(625), rate(1250)];
    let page = html::page(&report);
    for shown in ["width=\"325.0\"", "width=\"650.0\"", "1000.0 Mbit/s, 2.0% lost"] {
        assert!(page.contains(shown), "{shown}");
    }
}
