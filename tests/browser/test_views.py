"""The report and both viewers, as a browser shows them."""

import io
import re

import pytest
from pypdf import PdfReader

BEYOND_THE_PAGE = """() => [...document.querySelectorAll("td, th, img, pre")]
    .filter(one => one.getBoundingClientRect().right > document.documentElement.clientWidth + 1)
    .map(one => one.textContent || one.alt)"""
A4_WITHIN_MARGINS = 688  # CSS pixels


@pytest.fixture
def report(page, project):
    page.goto((project.study.folder() / "report.html").as_uri())
    return page


@pytest.mark.parametrize("width", [1366, 375])
def test_the_report_fits_the_screen_and_hides_no_cell(report, width):
    report.set_viewport_size({"width": width, "height": 800})
    assert report.evaluate(BEYOND_THE_PAGE) == []
    assert (
        report.locator("td:not(:empty)").count() == report.locator("td:not(:empty):visible").count()
    )
    assert report.refused == []


def test_a_phone_gets_figures_drawn_for_it(report):
    report.set_viewport_size({"width": 375, "height": 800})
    report.reload()
    chosen = report.locator("img").evaluate_all(
        "images => images.map(one => one.naturalWidth > 0 && one.currentSrc != one.src)"
    )
    assert len(chosen) > 5 and all(chosen)


def test_contents_lead_to_their_sections_and_figures_and_tables_count_up(report):
    report.get_by_role("navigation").get_by_text("Methods").click()
    assert abs(report.locator("#methods").bounding_box()["y"]) < 5
    for kind, captions in (("Figure", "figcaption > b"), ("Table", "caption > b")):
        numbers = report.locator(captions).all_inner_texts()
        assert numbers == [f"{kind} {n}." for n in range(1, max(len(numbers), 5) + 1)]


def test_print_keeps_every_column(report):
    report.emulate_media(media="print")
    report.set_viewport_size({"width": A4_WITHIN_MARGINS, "height": 800})
    assert report.evaluate(BEYOND_THE_PAGE) == []
    pages = PdfReader(io.BytesIO(report.pdf(format="A4"))).pages
    printed = "".join("".join(one.extract_text().split()) for one in pages)
    numbers = re.findall(r"\d\.\d+", " ".join(report.locator("td:last-child").all_inner_texts()))
    assert len(numbers) > 10 and [one for one in numbers if one not in printed] == []


@pytest.fixture(scope="module")
def viz(project):
    with project.serving("kedro", "viz", "run", "--no-browser") as address:
        yield address


def boxes(page):
    names = page.locator(".pipeline-node .pipeline-node__text")
    names.first.wait_for()
    return names.all_text_contents()


def test_viz_opens_on_the_five_pipelines_from_scans_to_report(page, viz):
    page.goto(viz)
    shown = boxes(page)
    assert len(shown) <= 17
    assert {"preprocessing", "structural", "functional", "fusion", "evaluation"} < set(shown)
    assert {"cohort_files", "report"} < set(shown)


def test_viz_opens_the_evaluation_and_previews_the_latest_study(page, viz, project):
    page.goto(f"{viz}/?pid=evaluation")
    assert "evaluation_score_and_judge_models" in boxes(page)
    page.locator(".pipeline-node", has_text=re.compile("^verdicts$")).dispatch_event("click")
    panel = page.locator(".pipeline-metadata")
    panel.get_by_text("linear_functional").first.wait_for()
    assert "08_reporting/s/dose/verdicts.csv" in panel.text_content()
    assert "Showing the study s." in (project.folder / "kedro.log").read_text()


def test_viz_has_the_last_run_in_its_workflow_tab(page, viz):
    page.goto(f"{viz}/workflow")
    page.get_by_text("completed successfully").wait_for()
    assert "render_reports" in " ".join(boxes(page))


def test_the_printed_link_opens_mlflows_runs_which_sort_by_mean_auc(page, project):
    (link,) = re.findall(r"http://127.0.0.1:5000(/\S+)", project.output)
    with project.serving("mlflow", "ui", "--workers", "1") as address:
        page.goto(f"{address}{link}&orderByKey=metrics.`mean_auc`&orderByAsc=false")
        names = page.locator(".ag-row a", has_text=", dose, SIMULATED")
        names.first.wait_for()
        from_top = sorted(names.all(), key=lambda name: name.bounding_box()["y"])
        models = [name.text_content().split(",")[0] for name in from_top[:4]]
        aucs = project.study.table("summary").query("metric == 'auc'").set_index("model")["mean"]
        assert list(aucs[models]) == sorted(aucs, reverse=True)
        from_top[0].click()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html").first.wait_for()
