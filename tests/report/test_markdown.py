import pytest

from bethink.report import markdown


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**a** <b onclick=x>", "<strong>a</strong> &lt;b onclick=x&gt;"),
        ("`<i>`", "<code>&lt;i&gt;</code>"),
        ("[a](javascript:x)", "[a](javascript:x)"),
        ("[a](/api/runs)", "[a](/api/runs)"),
        ("![a](https://example.com/i)", '!<a href="https://example.com/i">a</a>'),
    ],
)
def test_it_loads_and_runs_nothing(text, html):
    assert markdown.render(text) == f"<p>{html}</p>\n"


def test_a_column_is_aligned_with_no_style_attribute():
    assert '<td class="align-right">b</td>' in markdown.render("| a |\n|--:|\n| b |")
