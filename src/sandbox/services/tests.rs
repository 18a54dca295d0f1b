use super::*;

fn presets() -> IndexMap<String, ServiceSpec> {
    let files = [
        include_str!("../../../presets/services/postgres.toml"),
        include_str!("../../../presets/services/mysql.toml"),
        include_str!("../../../presets/services/redis.toml"),
    ];
    let mut tables: IndexMap<String, IndexMap<String, ServiceSpec>> =
        toml::from_str(&files.concat()).unwrap();
    tables.swap_remove("services").unwrap()
}

#[test]
fn an_image_finds_its_table_whatever_its_registry_and_tag() {
    let services = presets();
    let cases = [
        ("postgres", Some(5432)),
        ("postgres:16-alpine", Some(5432)),
        ("docker.io/library/postgres", Some(5432)),
        ("public.ecr.aws/docker/library/postgres:17@sha256:00", Some(5432)),
        ("postgis/postgis:16-3.4", Some(5432)),
        ("localhost:5000/mariadb", Some(3306)),
        ("valkey/valkey:8", Some(6379)),
        ("acme/postgres-exporter", None),
        ("mongo:7", None),
    ];
    for (image, port) in cases {
        assert_eq!(find(&services, &image.to_owned().into()).map(|spec| spec.port), port, "{image}");
    }
}

#[test]
fn a_container_gets_the_jobs_image_with_a_registry() {
    let services = presets();
    for (image, full) in [
        ("redis", "docker.io/library/redis"),
        ("valkey/valkey:8", "docker.io/valkey/valkey:8"),
        ("ghcr.io/valkey/valkey", "ghcr.io/valkey/valkey"),
    ] {
        assert_eq!(container::full_image(&services["redis"], &image.to_owned().into()), full);
    }
}
