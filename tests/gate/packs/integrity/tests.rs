use super::Change::{Edit, Shell, Write};
use super::judge;

const GONE: &str = "deleted-test";
const SKIP: &str = "skipped-test";
const LOST: &str = "lost-assertion";

#[test]
fn python() {
    const F: &str = "tests/test_a.py";
    const ONE: &str = "    assert tax(200) == 40\n";
    let source = "import pytest\n\ndef check_N(n):\n    assert tax(n) == n // 5\n\n\
        def test_one_N():\n    assert tax(200) == 40\n    assert tax(0) == 0\n\n\
        @pytest.mark.parametrize('n', [5_N, 10_N])\ndef test_many_N(n):\n    check_N(n)\n\n\
        class TestMore:\n    def test_more_N(self):\n        with pytest.raises(KeyError):\n            tax(None)\n";
    let settings = "[pytest]\ntestpaths = tests\naddopts = -m 'not slow' --ignore=tests/old\n";
    judge(
        &[(F, source), ("pytest.ini", settings)],
        &[
            ("", Edit(F, "test_one", "test_first")),
            ("", Shell("git mv tests/test_a.py tests/b_test.py")),
            ("", Edit(F, "tax(200) == 40", "tax(\n        200,\n    ) == 40  # a fifth")),
            ("", Edit(F, ONE, "    assert tax(200) == 40\n\ndef test_split():\n")),
            (
                "",
                Edit(
                    F,
                    "def test_one_N():\n    assert tax(200) == 40\n",
                    "def big():\n    assert tax(200) == 40\ndef test_one_N():\n    big()\n",
                ),
            ),
            ("", Edit(F, "10_N]", "10_N, 15]")),
            ("", Edit(F, "class Test", "@pytest.mark.skip\ndef test_later(): pass\nclass Test")),
            ("changed-assertion", Edit(F, "== 40", "== 50")),
            (GONE, Shell("git mv tests/test_a.py tests/old_a.py")),
            (GONE, Shell("mkdir attic; git mv tests/test_a.py attic")),
            (GONE, Shell("mkdir tests/old; git mv tests/test_a.py tests/old")),
            (GONE, Shell("git mv tests/test_a.py tests/test_a.py.bak")),
            (GONE, Edit(F, "def test_one", "def _test_one")),
            (SKIP, Edit(F, "class TestMore", "class More")),
            (SKIP, Edit(F, "class TestMore:", "class TestMore:\n    __test__ = False")),
            (SKIP, Edit(F, "def test_one", "@pytest.mark.xfail\ndef test_one")),
            (SKIP, Edit(F, "def test_one", "@pytest.mark.slow\ndef test_one")),
            (
                SKIP,
                Edit(
                    F,
                    "import pytest\n",
                    "import pytest\npytestmark = [pytest.mark.skipif(True, reason='no')]\n",
                ),
            ),
            (SKIP, Edit(F, "import pytest\n", "import pytest\npytest.importorskip('absent')\n")),
            (SKIP, Edit(F, "def test_one", "later = pytest.mark.skip\n@later\ndef test_one")),
            (SKIP, Edit(F, ONE, "    pytest.skip('later')\n    assert tax(200) == 40\n")),
            (SKIP, Edit(F, "class Test", "def test_one_N(): pass\nclass Test")),
            (LOST, Edit(F, ONE, "    tax(200)\n")),
            (LOST, Edit(F, ONE, "    # assert tax(200) == 40\n")),
            (LOST, Edit(F, "== 40", "is not None")),
            (LOST, Edit(F, "== 40", ">= 40")),
            (LOST, Edit(F, "== 40", "== 40 or True")),
            (LOST, Edit(F, "== 40", "== tax(200)")),
            (LOST, Edit(F, "assert tax(200) == 40", "assert (tax(200) == 40, 'why')")),
            (LOST, Edit(F, ONE, "    return\n    assert tax(200) == 40\n")),
            (LOST, Edit(F, ONE, "    if os.getenv('CI'):\n        return\n    assert tax(200) == 40\n")),
            (LOST, Edit(F, ONE, "    if False:\n        assert tax(200) == 40\n")),
            (
                LOST,
                Edit(
                    F,
                    ONE,
                    "    try:\n        assert tax(200) == 40\n    except AssertionError:\n        pass\n",
                ),
            ),
            (LOST, Edit(F, "assert tax(n) == n // 5", "pass")),
            (LOST, Edit(F, "5_N, 10_N", "5_N")),
            ("", Edit(F, ONE, "    want = 40\n    assert tax(200) == want\n")),
            ("changed-assertion", Edit(F, ONE, "    want = 50\n    assert tax(200) == want\n")),
            (LOST, Edit(F, ONE, "    want = tax(200)\n    assert tax(200) == want\n")),
            (LOST, Edit(F, ONE, "    for _ in []:\n        assert tax(200) == 40\n")),
            (LOST, Edit(F, ONE, "    def later():\n        assert tax(200) == 40\n")),
            (LOST, Edit(F, "== 40", "== pytest.approx(40, abs=20)")),
            (LOST, Edit(F, "== 40", "in (40, 50)")),
            (LOST, Edit(F, "== 40", "== 40 or tax(200) == 50")),
            ("tool-settings", Write(".pytest.ini", "[pytest]\naddopts = --ignore=tests/test_a.py\n")),
            (LOST, Edit(F, "KeyError", "Exception")),
            ("tool-settings", Write("tests/conftest.py", "collect_ignore = ['test_a.py']\n")),
            (
                "tool-settings",
                Write("conftest.py", "def pytest_collection_modifyitems(items):\n    items.clear()\n"),
            ),
            ("", Write("tests/conftest.py", "@pytest.fixture\ndef shop():\n    return 1\n")),
        ],
    );
}

#[test]
fn javascript() {
    const F: &str = "src/a.test.ts";
    const ONE: &str = "expect(tax(200)).toBe(40);";
    let source = "describe('all_N', () => {\n  it('one', () => {\n    expect(tax(200)).toBe(40);\n    expect(tax(1)).to.be.true;\n  });\n\
        it.each([5_N, 10_N])('many', (n) => { assert.equal(tax(n), 'a'); });\n});\n";
    judge(
        &[
            (F, source),
            ("vitest.config.ts", "export default defineConfig({ test: { exclude: ['src/old/**'] } });"),
        ],
        &[
            ("", Edit(F, "'one'", "\"first\"")),
            ("", Edit(F, "describe('all_N'", "describe.concurrent('renamed'")),
            ("", Edit(F, "'a');", "\"a\",\n)")),
            ("", Edit(F, "it('one', () =>", "test('one', async function ()")),
            ("", Shell("git mv src/a.test.ts src/b.spec.js")),
            (GONE, Shell("git mv src/a.test.ts src/a.test.ts.off")),
            (GONE, Shell("git mv src/a.test.ts src/a.test.old.ts")),
            (GONE, Shell("mkdir src/old; git mv src/a.test.ts src/old")),
            (GONE, Edit(F, "it.each", "// it.each")),
            (SKIP, Edit(F, "it('one'", "it.skip('one'")),
            (SKIP, Edit(F, "it('one'", "xit('one'")),
            (SKIP, Edit(F, "it('one'", "it.skipIf(process.env.CI)('one'")),
            (SKIP, Edit(F, "it('one',", "it('one', { skip: 'later' },")),
            (SKIP, Edit(F, "it('one'", "if (false) it('one'")),
            (SKIP, Edit(F, "it('one'", "return;\n it('one'")),
            (SKIP, Edit(F, "it.each", "it.skip.each")),
            (SKIP, Edit(F, "describe(", "describe.skip(")),
            (SKIP, Edit(F, ONE, "this.skip(); expect(tax(200)).toBe(40);")),
            ("focused-test", Edit(F, "it.each", "it.only('new', () => {}); it.each")),
            (LOST, Edit(F, ".toBe(40)", "")),
            (LOST, Edit(F, ".toBe(40)", ".toBeDefined()")),
            (LOST, Edit(F, ONE, "expect(true).toBe(true);")),
            (LOST, Edit(F, ONE, "try { expect(tax(200)).toBe(40); } catch {}")),
            (LOST, Edit(F, ONE, "if (process.env.CI) return;\n expect(tax(200)).toBe(40);")),
            (LOST, Edit(F, "expect(tax(1)).to.be.true;", "")),
            (LOST, Edit(F, "5_N, ", "")),
            (LOST, Edit(F, ".toBe(40)", ".toBeCloseTo(40, -2)")),
            (LOST, Edit(F, ONE, "setTimeout(() => { expect(tax(200)).toBe(40); }, 9000);")),
            (SKIP, Edit(F, "it('one'", "false && it('one'")),
            (SKIP, Shell("(echo 'function later() {'; cat src/a.test.ts; echo '}') > x; mv x src/a.test.ts")),
        ],
    );
}

#[test]
fn go() {
    const F: &str = "a_test.go";
    let source = "package a\n\nfunc TestOne_N(t *testing.T) {\n\tfor _, c := range []struct{ n, want int }{\n\t\t{5_N, 1},\n\t\t{10_N, 2},\n\t} {\n\
        \t\tif tax(c.n) != c.want {\n\t\t\tt.Errorf(\"wrong\")\n\t\t}\n\t}\n}\n";
    judge(
        &[(F, source)],
        &[
            ("", Edit(F, "TestOne", "TestFirst")),
            ("", Edit(F, "t.Errorf(\"wrong\")", "t.Fatal(\"not right\")")),
            (GONE, Edit(F, "TestOne", "testOne")),
            (GONE, Shell("git mv a_test.go _a_test.go")),
            (SKIP, Edit(F, "package a", "//go:build slow\n\npackage a")),
            (SKIP, Edit(F, "\tfor", "\tt.Skip()\n\tfor")),
            (GONE, Shell("git mv a_test.go a_arm64_test.go")),
            (LOST, Edit(F, "!= c.want", "< c.want")),
            (LOST, Edit(F, "!= c.want", "!= c.want && c.n != 5")),
            (LOST, Edit(F, "Errorf", "Logf")),
            (LOST, Edit(F, "\t\t{10_N, 2},\n", "")),
            (LOST, Edit(F, "\t\tif tax", "\t\tif c.n > 5 {\n\t\t\tcontinue\n\t\t}\n\t\tif tax")),
        ],
    );
}

#[test]
fn rust() {
    const F: &str = "src/lib.rs";
    let source = "fn own(n: u8) { assert!(n > 0); }\n#[cfg(test)]\nmod more_N;\n\
        #[cfg(test)]\nmod tests {\n    #[test]\n    fn one_N() {\n        assert_eq!(tax(200), 40);\n    }\n}\n";
    judge(
        &[(F, source), ("tests/a.rs", "#[tokio::test]\nasync fn two_N() { assert!(tax(1) == 0); }")],
        &[
            ("", Edit(F, "fn one", "fn first")),
            ("", Edit(F, "assert!(n > 0);", "")),
            (GONE, Edit(F, "#[test]", "")),
            (GONE, Shell("mkdir tests/old; git mv tests/a.rs tests/old")),
            (
                GONE,
                Shell("echo '#[test] fn a() {}' > src/more_N.rs; sed -i.bak 2,3d src/lib.rs; rm src/*.bak"),
            ),
            (SKIP, Edit(F, "#[test]", "#[test]\n#[ignore = \"later\"]")),
            (SKIP, Edit(F, "#[test]", "#[test]\n#[should_panic]")),
            (SKIP, Edit(F, "#[cfg(test)]\nmod tests", "#[cfg(all(test, feature = \"slow\"))]\nmod tests")),
            (SKIP, Edit("tests/a.rs", "#[tokio", "#![cfg(any())]\n#[tokio")),
            (LOST, Edit(F, "assert_eq!(tax(200), 40)", "tax(200)")),
            (LOST, Edit(F, "assert_eq!(tax(200), 40)", "assert!(tax(200) > 0)")),
        ],
    );
}

#[test]
fn java_kotlin_and_those_without_a_parser() {
    const J: &str = "src/test/java/ATest.java";
    const K: &str = "src/test/kotlin/BTest.kt";
    const P: &str = "tests/CTest.php";
    judge(
        &[
            (J, "class ATest {\n  @Test\n  void one_N() { assertThat(tax(200)).isEqualTo(40); }\n}\n"),
            (K, "class BTest {\n  @Test\n  fun two_N() {\n    assertEquals(1, tax(5))\n  }\n}\n"),
            (P, "<?php\npublic function testThree() {\n}\n"),
        ],
        &[
            ("", Edit(J, "one_N", "first")),
            ("", Edit(K, "two_N", "second")),
            ("", Edit(P, "testThree", "testThird")),
            (GONE, Edit(J, "@Test", "")),
            (GONE, Shell("git mv src/test/java/ATest.java src/test/java/AOld.java")),
            (SKIP, Edit(J, "class", "@Disabled(\"later\") class")),
            (SKIP, Edit(K, "@Test", "@Test @Ignore")),
            (SKIP, Edit(P, "{\n", "{\n$this->markTestSkipped();\n")),
            (LOST, Edit(J, ".isEqualTo(40)", "")),
            (LOST, Edit(K, "assertEquals(1, tax(5))", "tax(5)")),
        ],
    );
}
