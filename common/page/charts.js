// Draws what timeline.cpp has worked out. Users' text reaches only canvases here.
const data = JSON.parse(document.getElementById("data").textContent);
const COLOURS = {
  ran: "#2563b0",
  failed: "#d9822b",
  queued: "#9aa5b4",
  member: "#3d9970",
  successor: "#8fcfae",
  broken: "#c62828",
};
const [unit, unitSeconds] =
  data.seconds < 300 ? ["s", 1] : data.seconds < 18000 ? ["min", 60] : ["h", 3600];
const scaled = (seconds) => seconds / unitSeconds;

function draw(canvas, type, chartData, options, label) {
  const x = {
    type: "linear",
    min: 0,
    max: scaled(data.seconds),
    ticks: { includeBounds: false, maxRotation: 0, callback: (time) => `${time} ${unit}` },
  };
  new Chart(canvas, {
    type,
    data: chartData,
    options: {
      ...options,
      animation: false,
      maintainAspectRatio: false,
      scales: { ...options.scales, x },
      plugins: {
        legend: { display: false },
        tooltip: { callbacks: { title: () => "", label: (item) => label(item.raw) } },
      },
    },
  });
}

function drawCurve(id, points, marks, y) {
  const canvas = document.getElementById(id);
  if (!canvas) return;
  const top = Math.max(...points.map((point) => point[1] ?? -Infinity));
  const line = {
    data: points.map(([time, value, step]) => ({ x: scaled(time), y: value ?? null, step })),
    borderColor: COLOURS.ran,
    backgroundColor: COLOURS.ran,
    borderWidth: 1.5,
    pointRadius: points.length < 60 ? 2 : 0,
  };
  const crosses = {
    data: marks.map(([time, step]) => ({
      x: scaled(time),
      y: Number.isFinite(top) ? top : 0,
      step,
      isBroken: true,
    })),
    borderColor: COLOURS.broken,
    pointStyle: "crossRot",
    pointRadius: 5,
    showLine: false,
  };
  draw(
    canvas,
    "line",
    { datasets: [line, crosses] },
    { interaction: { mode: "nearest", axis: "x", intersect: false }, scales: { y } },
    (point) => `step ${point.step}: ${point.isBroken ? "not finite" : point.y}`,
  );
}

function drawTimeline(rows) {
  const canvas = document.getElementById("timeline");
  if (!canvas) return;
  canvas.parentElement.style.height = `${2.2 + 1.6 * rows.length}rem`;
  const bars = rows.flatMap((row) =>
    row.bars.map(([from, to, label, kind]) => ({
      x: [scaled(from), scaled(to)],
      y: row.name,
      label,
      kind,
    })),
  );
  const dataset = {
    data: bars,
    backgroundColor: bars.map((bar) => COLOURS[bar.kind]),
    borderColor: "#fff",
    borderWidth: { left: bars.length < 200 ? 1 : 0 },
    borderSkipped: false,
    minBarLength: 2,
  };
  draw(
    canvas,
    "bar",
    { labels: rows.map((row) => row.name), datasets: [dataset] },
    { indexAxis: "y", scales: { y: { grid: { display: false }, ticks: { autoSkip: false } } } },
    (bar) => bar.label,
  );
}

drawCurve("loss", data.loss, data.notFinite, {});
drawCurve("pace", data.pace, [], { beginAtZero: true });
drawTimeline(data.timeline);
