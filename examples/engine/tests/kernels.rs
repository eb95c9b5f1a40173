//! Every kernel in `kernels/` decodes as the reference does.

qconform::worker!();

#[test]
fn kernels_conform() -> Result<(), qconform::Error> {
    let report = qconform::Check::new("kernels").run()?;
    insta::assert_snapshot!(report.assert_passed());
    Ok(())
}
