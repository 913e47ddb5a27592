// Starts the views that the page has data for.
import { addChart } from "./chart.js";
import { detail } from "./data.js";
import { byId } from "./dom.js";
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
if (detail.timeline && document.getElementById("timeline")) new Timeline(detail.timeline);
if (detail.matrix) new Matrix(detail.matrix);
if (detail.latency_chart) addChart(byId("curve"), detail.latency_chart);
detail.charts.forEach((chart) => addChart(byId("charts"), chart));
document.documentElement.classList.add("is-drawn");
