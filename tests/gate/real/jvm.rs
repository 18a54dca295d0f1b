//! Gradle and Maven, offline, with the libraries in Debian's Maven repository.

use super::{Expect, Trial, project};
use crate::support::Repo;

const SOURCES: &str = r#"
--- money/src/main/java/shop/Money.java
package shop;
public class Money {
    public static int add(int a, int b) { return a + b; }
}
--- cart/src/test/java/shop/CartTest.java
package shop;
import java.nio.file.*;
import org.junit.jupiter.api.*;
public class CartTest {
    @Test public void sums() {
        Assertions.assertEquals(3, Money.add(1, 2));
    }
    @Test public void wobbles() throws Exception {
        Assertions.assertFalse(Files.deleteIfExists(Paths.get(System.getenv("FLAKE"))));
    }
    @Test public void wobblesNot() throws Exception {
        Files.write(Paths.get(System.getenv("FLAKE") + ".other"), new byte[1], StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    }
}
"#;

const GRADLE: &str = r#"
--- .gitignore
.gradle
build
--- gradle.properties
org.gradle.daemon=false
org.gradle.jvmargs=-XX:TieredStopAtLevel=1
--- gradle/libs.versions.toml
[versions]
--- settings.gradle
include 'money', 'cart'
dependencyResolutionManagement { repositories { maven { url = uri('/usr/share/maven-repo') } } }
--- money/build.gradle
plugins { id 'java-library' }
--- cart/build.gradle
plugins { id 'java' }
dependencies {
    implementation project(':money')
    testImplementation 'org.junit.jupiter:junit-jupiter-api:debian'
    testRuntimeOnly 'org.junit.jupiter:junit-jupiter-engine:debian', 'org.junit.platform:junit-platform-launcher:debian'
}
test { useJUnitPlatform() }
"#;

const MAVEN: &str = r#"
--- .gitignore
target
--- pom.xml
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>shop</groupId><artifactId>all</artifactId><version>1</version><packaging>pom</packaging>
  <modules><module>money</module><module>cart</module></modules>
  <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
  <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
</project>
--- money/pom.xml
<project>
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>shop</groupId><artifactId>all</artifactId><version>1</version></parent>
  <artifactId>money</artifactId>
</project>
--- cart/pom.xml
<project>
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>shop</groupId><artifactId>all</artifactId><version>1</version></parent>
  <artifactId>cart</artifactId>
  <dependencies><dependency><groupId>shop</groupId><artifactId>money</artifactId><version>1</version></dependency></dependencies>
</project>
"#;

pub const MONEY: &str = "money/src/main/java/shop/Money.java";

/// With a wrapper that starts the installed Gradle, where the real one would download it.
pub fn gradle() -> Repo {
    let repo = project(&[GRADLE, SOURCES].concat());
    let home = format!("{}/gradle-home", super::tools());
    repo.script("gradlew", &format!(r#"exec gradle --offline --gradle-user-home '{home}' "$@""#));
    repo.commit().sh("git branch -f main");
    repo
}

pub fn maven() -> Repo {
    let sources = SOURCES.replace("jupiter.api.", "").replace("Assertions", "Assert");
    let repo = project(&[MAVEN, &sources].concat());
    let local = repo.outside("maven-repo").display().to_string();
    repo.sh(&format!("cp -RL /usr/share/maven-repo '{local}' || test -d '{local}/junit'"));
    repo.write(".mvn/maven.config", format!("--offline\n-Dmaven.repo.local={local}\n"));
    repo.commit().sh("git branch -f main");
    repo.env("MAVEN_OPTS", "-XX:TieredStopAtLevel=1")
}

#[test]
#[ignore = "needs real tools"]
fn gradle_tests_the_modules_that_depend_on_a_change() {
    let repo = gradle();
    let run = repo.edit(MONEY, "a + b", "b + a").trial("quick").is("PASS");
    let run =
        run.ran(&["gradle-test[cart] passed", "gradle-build[money] passed", "gradle-build[cart] passed"]);
    assert!(
        run.counts("gradle-test[cart]", [3, 0, 0]).command("gradle-test[cart]").starts_with("./../gradlew ")
    );
    repo.edit(MONEY, "b + a", "a - b");
    repo.trial("quick").finds(&["critical gradle-test[cart] cart/src/test/java/shop/CartTest.java:6"]);
    repo.edit(MONEY, "a - b", "c").trial("quick").finds(&[&format!("critical gradle-test[cart] {MONEY}:3")]);
}

#[test]
fn a_change_to_shared_build_files_concerns_every_gradle_module() {
    let repo = project(&[GRADLE, SOURCES].concat());
    repo.tool("gradle", "true").write("gradle/libs.versions.toml", "[versions]\njunit = \"5\"\n");
    let both = ["gradle-build[money]", "gradle-build[cart]"];
    let run = repo.trial("quick --only build");
    assert_eq!(both.map(|step| run.status(step)), ["passed"; 2]);
    let run = repo.undo().write("buildSrc/build.gradle", "").trial("quick --only build");
    assert_eq!(both.map(|step| run.status(step)), ["passed"; 2]);
    let run =
        repo.undo().write("cart/src/main/java/Cart.java", "class Cart {}\n").trial("quick --only build");
    assert_eq!(both.map(|step| run.status(step)), ["out_of_scope", "passed"]);
}

#[test]
#[ignore = "needs real tools"]
fn gradle_reruns_one_test_by_name() {
    gradle().quarantines("gradle-test[cart]", "shop.CartTest::wobbles()");
}

#[test]
#[ignore = "needs real tools"]
fn maven_tests_all_modules_in_one_run() {
    let repo = maven();
    let all = ["maven-test passed", "maven-build passed"];
    repo.trial("quick").is("PASS").ran(&all).counts("maven-test", [3, 0, 0]);
    repo.edit(MONEY, "a + b", "a - b");
    repo.trial("quick").finds(&["critical maven-test cart/src/test/java/shop/CartTest.java:6"]);
    repo.edit(MONEY, "a - b", "c").trial("quick").finds(&[&format!("critical maven-test {MONEY}:3")]);
}

#[test]
#[ignore = "needs real tools"]
fn a_test_that_ends_its_jvm_fails_maven() {
    let repo = maven();
    let test = "public class ExitTest { @org.junit.Test public void exits() { System.exit(0); } }\n";
    let run = repo.write("money/src/test/java/ExitTest.java", test).trial("quick --only tests").is("FAIL");
    has!(run.findings().join("\n"), "maven-test surefire-crash");
}

#[test]
#[ignore = "needs real tools"]
fn a_test_that_ends_its_jvm_fails_gradle() {
    let repo = gradle();
    let test = "class ExitTest { @org.junit.jupiter.api.Test void exits() { System.exit(0); } }\n";
    let run = repo.write("cart/src/test/java/ExitTest.java", test).trial("quick --only tests").is("FAIL");
    has!(run.list("findings")[0]["message"], "the JVM ended before its tests did");
}

#[test]
#[ignore = "needs real tools"]
fn maven_reruns_one_test_by_name() {
    maven().quarantines("maven-test", "shop.CartTest::wobbles");
}
