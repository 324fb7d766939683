//! The manual's tables that are made from the code.

#[test]
fn the_page_of_supported_operations_is_the_operation_table() {
    let table = stowd::s3::operations_page();
    assert!(include_str!("../../docs/s3.md").ends_with(&table), "docs/s3.md must end with:\n{table}\n");
}
