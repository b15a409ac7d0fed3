"""The results that need pandas, matplotlib and Pillow in the sandbox."""

from collections.abc import Iterator
from typing import Any

import pytest
from e2b_code_interpreter import Sandbox

import support  # noqa: F401 - it checks that the SDK points at loopback


@pytest.fixture(scope="module")
def box() -> Iterator[Any]:
    with Sandbox.create(timeout=900) as made:
        assert (
            made.run_code("import datetime, pandas as pd, matplotlib.pyplot as plt").error is None
        )
        yield made


def chart(box: Any, code: str) -> Any:
    ran = box.run_code(code + "\nplt.show()")
    assert ran.error is None
    assert ran.results[0].png
    return ran.results[0].chart


def test_table(box: Any) -> None:
    table = box.run_code(
        "pd.DataFrame({'a': [1, None], 'when': pd.to_datetime(['2024-01-02', None])})"
    ).results[0]
    assert table.html
    assert table.data == {"a": [1, None], "when": ["2024-01-02T00:00:00", None]}


def test_images(box: Any) -> None:
    for last in ("image", "image.show()", "image.save('a.png')"):
        assert (
            box.run_code("from PIL import Image; image = Image.new('RGB', (2, 2))\n" + last)
            .results[0]
            .png
        )


def test_points(box: Any) -> None:
    line = chart(
        box,
        "plt.plot([1, 2], [10, 100], label='a'); plt.axhline(5); "
        "plt.yscale('log'); plt.xlabel('Time (s)'); plt.title('T')",
    )
    assert (line.type, line.title, line.x_label, line.x_unit, line.y_label, line.y_scale) == (
        "line",
        "T",
        "Time (s)",
        "s",
        None,
        "log",
    )
    assert [(e.label, e.points) for e in line.elements] == [("a", [(1, 10), (2, 100)])]
    dots = chart(box, "plt.scatter([datetime.date(2024, 1, 2)], ['low'])")
    assert (dots.type, dots.x_scale, dots.y_scale, dots.elements[0].points) == (
        "scatter",
        "datetime",
        "categorical",
        [("2024-01-02T00:00:00", "low")],
    )


@pytest.mark.parametrize(
    "code",
    [
        "plt.bar(['a', 'b'], [3, 4])",
        "plt.barh(['a', 'b'], [3, 4])",
        "pd.Series({'a': 3, 'b': 4}).plot.bar()",
    ],
)
def test_bars(box: Any, code: str) -> None:
    assert [(bar.label, bar.value) for bar in chart(box, code).elements] == [("a", 3), ("b", 4)]


def test_boxes(box: Any) -> None:
    (box,) = chart(box, "plt.boxplot([1, 2, 3, 4, 50]); plt.xticks([1], ['a'])").elements
    assert (
        box.label,
        box.min,
        box.first_quartile,
        box.median,
        box.third_quartile,
        box.max,
        box.outliers,
    ) == ("a", 1, 2, 3, 4, 4, [50])


def test_several_axes(box: Any) -> None:
    both = chart(
        box,
        "figure, (left, right) = plt.subplots(1, 2); figure.suptitle('S'); "
        "left.pie([9, 1], labels=['a', 'b']); right.imshow([[1]])",
    )
    assert (both.title, [part.type for part in both.elements]) == ("S", ["pie", "unknown"])
    assert [(part.label, part.angle) for part in both.elements[0].elements] == [
        ("a", 324),
        ("b", 36),
    ]
