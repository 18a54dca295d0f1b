//! Gradle modules and instrumented tests, with stand-ins for `gradlew` and `adb`.

use serde_json::json;

use super::{report, verify};
use crate::processes::ends;
use crate::support::Repo;

const SCREEN_TEST: &str = "app/src/androidTest/kotlin/CartScreenTest.kt";

fn android() -> Repo {
    let repo = Repo::new();
    repo.write(".gitignore", "build\nlocal.properties\n")
        .write("local.properties", "")
        .write("settings.gradle.kts", "include(\":app\", \":core\")");
    repo.write("app/build.gradle.kts", "plugins { id(\"com.android.application\") }")
        .write("core/build.gradle", "");
    repo.write("app/src/main/kotlin/Cart.kt", "class Cart {\n    fun isFree(total: Int) = total > 50\n}\n");
    repo.write("app/src/test/kotlin/OldTest.kt", "").write("core/src/test/kotlin/CoreTest.kt", "");
    let gradle = r#"echo "${PWD##*/} $* $GRADLE_USER_HOME" >>"$OUTSIDE/tasks"
        case $* in
          *connectedDebugAndroidTest*) to=build/outputs/androidTest-results/connected/debug; [ ! -f "$OUTSIDE/crash" ] ;;
          *testDebugUnitTest*) to=build/test-results/testDebugUnitTest; [ -f ../local.properties ] && grep -q 'total > 50' src/main/kotlin/Cart.kt ;;
          *) to=build/test-results/test ;;
        esac || failure='<failure message="it crashed"/>'
        mkdir -p $to; echo "<testsuite><testcase classname='shop.CartTest' name='shows'>$failure</testcase></testsuite>" >$to/TEST-a.xml
        [ -z "$failure" ]"#;
    let adb = r#"if [ "$1" = shell ]; then echo 1; exit; fi
        printf 'List of devices attached\nold\toffline\n'; [ ! -f "$OUTSIDE/device" ] || printf 'emulator-5554\tdevice\n'"#;
    repo.script("gradlew", gradle).tool("adb", adb).branch();
    let outside = repo.outside("");
    repo.env("OUTSIDE", outside.to_str().unwrap())
        .env("GRADLE_USER_HOME", outside.join("home").to_str().unwrap())
}

#[test]
fn each_changed_test_has_its_module_bucket_and_covered_files() {
    let repo = android();
    let tests = [
        ("app/src/androidTest/kotlin/CartDaoTest.kt", "app", "integration"),
        (SCREEN_TEST, "app", "ui_or_e2e"),
        ("app/src/test/kotlin/CartTest.kt", "app", "unit"),
        ("core/src/commonTest/kotlin/Sums.kt", "core", "unit"),
        ("core/src/jvmTest/kotlin/Rates.kt", "core", "unit"),
    ];
    tests.iter().for_each(|(path, ..)| _ = repo.write(path, "val cart = Cart()\n"));
    let expected = tests.map(|(path, module, bucket)| {
        let covers = if module == "app" { vec!["app/src/main/kotlin/Cart.kt"] } else { vec![] };
        json!({"path": path, "module": module, "bucket": bucket, "covers": covers})
    });
    assert_eq!(verify(&repo, "--only context").step("context")["output"]["tests"], json!(expected));
}

#[test]
fn a_unit_test_runs_its_module_and_each_worker_has_a_gradle_home() {
    let repo = android();
    repo.write(
        "app/src/test/kotlin/CartTest.kt",
        "class CartTest {\n    fun free() = assertTrue(Cart().isFree(51))\n}\n",
    );
    let run = verify(&repo, "--review=false").is("PASS");
    assert_eq!(
        ["gradle-test[app]", "gradle-test[core]", "android-test[app]", "mutate-gradle[app]"]
            .map(|step| run.status(step)),
        ["passed", "passed", "not_applicable", "passed"]
    );
    has!(repo.read("../tasks"), "testDebugUnitTest --fail-fast");
    assert_eq!(repo.sh("grep -o '[^ ]*/tmp/gradle$' ../tasks | sort -u | wc -l").trim(), "2");
}

#[test]
fn an_instrumented_test_needs_a_device() {
    let repo = android();
    repo.write(SCREEN_TEST, "class CartScreenTest\n");
    has!(verify(&repo, "--review=false").is("BLOCKED").reasons(), "Android device not found");
    verify(&repo, "--review=false --emulator='sleep 300' --device_timeout=1").is("BLOCKED");
    assert!(!repo.read("../tasks").contains("connected"));

    repo.tool("emulator", r#"echo $$ >"$OUTSIDE/pid"; sleep 0.5; touch "$OUTSIDE/device"; exec sleep 300"#);
    let run = verify(&repo, "--review=false --emulator='emulator -avd test'").is("PASS");
    assert_eq!(
        (run.status("android-test[app]"), &run.stage("mutation")["status"]),
        ("passed", &json!("skipped"))
    );
    ends(&repo, "../pid");

    repo.sh("rm ../pid; touch ../crash");
    verify(&repo, "--review=false --emulator=emulator").is("TESTS_FAILED");
    has!(report(&repo), "- FAIL android-test", "shop.CartTest", "shows", "it crashed");
    assert!(!repo.exists("../pid"));
}
