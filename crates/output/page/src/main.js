// Starts the views that the page has data for.
import { addChart } from "./chart.js";
import { detail } from "./data.js";
import { byId } from "./dom.js";
import { efficiencyChart } from "./efficiency.js";
import { Flame } from "./flame.js";
import { Linked } from "./linked.js";
import { Matrix } from "./matrix.js";
import { startTheme } from "./theme.js";
import { Timeline } from "./timeline.js";

document.documentElement.classList.add("has-script");
startTheme();
if (detail.profile.rows.length) {
  new Linked();
  new Flame();
}
if (detail.timeline && document.getElementById("timeline")) {
  const { lanes } = new Timeline(detail.timeline);
  const { main, window: whole } = detail.timeline;
  const chart = efficiencyChart(lanes, main[1] > main[0] ? main : whole);
  if (chart.lines.length) addChart(byId("course-charts"), chart);
}
if (detail.history_chart) addChart(byId("course-charts"), detail.history_chart);
if (detail.matrix) new Matrix(detail.matrix);
if (detail.latency_chart) addChart(byId("curve"), detail.latency_chart);
detail.charts.forEach((chart) => addChart(byId("charts"), chart));
document.documentElement.classList.add("is-drawn");
