"use strict";
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const sound = element("sound");
const spectrogram = new Image();
const duration = data.end - data.start;
const visible = Math.min(duration, 4); // seconds on screen at once
const step = data.time.length > 1 ? data.time[1] - data.time[0] : 0.01;
const INK = "#a3283c", BAND = "rgba(214, 69, 93, 0.25)", AXIS = 44;
let left = data.start;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const frameAt = (time) => clamp(Math.round((time - data.time[0]) / step), 0, data.time.length - 1);

function clearedCanvas(id) {
  const canvas = element(id), width = canvas.clientWidth, height = canvas.clientHeight;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return [pen, width, height];
}

function trace(pen, points) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
}

function line(pen, points, colour, width = 1) {
  trace(pen, points);
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.stroke();
}

function band(pen, lower, upper, colour) {
  trace(pen, [...lower, ...[...upper].reverse()]);
  pen.fillStyle = colour;
  pen.fill();
}

function text(pen, words, x, y, align = "center", room = undefined) {
  pen.fillStyle = "#333";
  pen.textAlign = align;
  pen.fillText(words, x, y, room);
}

/** The runs of consecutive frames on screen in which formant k was measured. */
function measuredRuns(k) {
  const runs = [[]];
  for (let frame = frameAt(left); frame <= frameAt(left + visible); frame++) {
    if (data.formants[0][frame]?.[k] != null) runs.at(-1).push(frame);
    else if (runs.at(-1).length) runs.push([]);
  }
  return runs;
}

function drawTracks(now) {
  const [pen, width, height] = clearedCanvas("tracks");
  const floor = height - (data.labels.length ? 46 : 20);
  const x = (time) => AXIS + ((time - left) / visible) * (width - AXIS);
  const y = (hertz) => floor * (1 - hertz / data.topHertz);
  for (let hertz = 1000; hertz < data.topHertz; hertz += 1000) text(pen, `${hertz / 1000} kHz`, AXIS - 5, y(hertz), "right");
  pen.beginPath();
  pen.rect(AXIS, 0, width, height);
  pen.clip();
  if (spectrogram.naturalWidth) pen.drawImage(spectrogram, x(data.start), 0, x(data.end) - x(data.start), floor);
  data.colours.forEach((colour, k) => {
    for (const run of measuredRuns(k)) {
      const [mean, low, high] = data.formants.map((rows) => run.map((frame) => [x(data.time[frame]), y(rows[frame][k])]));
      band(pen, low, high, colour + "50");
      line(pen, mean, colour, 1.6);
    }
  });
  for (const [start, end, label] of data.labels) {
    for (const edge of [start, end]) line(pen, [[x(edge), floor], [x(edge), floor + 26]], "#999");
    text(pen, label, x((start + end) / 2), floor + 14, "center", end > start ? x(end) - x(start) : undefined);
  }
  const tick = visible > 2 ? 0.5 : 0.2;
  for (let n = Math.floor(left / tick) + 1; x(n * tick) < width - 15; n++) {
    text(pen, `${(n * tick).toFixed(1)} s`, x(n * tick), height - 8);
  }
  line(pen, [[x(now), 0], [x(now), height - 18]], "#111", 1.5);
}

/** A point and its normal along a tube that rises from the glottis, bends, and runs forward to the lips. */
function midline(share) {
  const rise = 5, radius = 4.5, bend = (radius * Math.PI) / 2, distance = 17 * share;
  const angle = clamp(distance - rise, 0, bend) / radius;
  const [nx, ny] = [Math.cos(angle), Math.sin(angle)];
  return [radius * nx - Math.max(distance - rise - bend, 0), radius * ny + Math.min(distance - rise, 0), nx, ny];
}

/** For a model with no articulators. */
function drawTube(frame) {
  const [pen, width, height] = clearedCanvas("tract");
  const scale = Math.min(width, height) / 15;
  const point = (share, offset) => {
    const [x, y, nx, ny] = midline(share);
    return [width / 2 + scale * (x + offset * nx - 0.5), height / 2 - scale * (y + offset * ny - 0.8)];
  };
  const wall = (areas, side) => areas.map((area, k) => point(k / (areas.length - 1), side * Math.min(Math.sqrt(area / Math.PI), 3)));
  text(pen, "glottis", point(0, 0)[0], point(0, 0)[1] + 12);
  text(pen, "lips", point(1, 0)[0] - 8, point(1, 0)[1], "right");
  if (data.length[frame] == null) {
    line(pen, Array.from({ length: 41 }, (_, k) => point(k / 40, 0)), "#ccc", 2);
    return;
  }
  const [mean, low, high] = data.areas.map((rows) => rows[frame]);
  band(pen, wall(mean, -1), wall(mean, 1), "#e3eefa");
  for (const side of [-1, 1]) {
    band(pen, wall(low, side), wall(high, side), BAND);
    line(pen, wall(mean, side), INK, 2);
  }
}

function drawOutline(frame) {
  const [pen, width, height] = clearedCanvas("tract");
  const { bounds: [west, east, south, north], edge, parts, rest, basis, weights } = data.outline;
  const scale = Math.min(width / (east - west), height / (north - south));
  const x = (cm) => width / 2 + scale * (cm - (west + east) / 2);
  const y = (cm) => height / 2 - scale * (cm - (south + north) / 2);
  const coordinate = (n) => (weights[frame] ?? []).reduce((sum, weight, k) => sum + weight * basis[k][n], rest[n]);
  const points = Array.from({ length: rest.length / 2 }, (_, n) => [x(coordinate(2 * n)), y(coordinate(2 * n + 1))]);
  pen.rect(x(west), y(north), x(east) - x(west), y(south) - y(north));
  pen.clip();
  for (const [count, colour] of parts) {
    const polygon = points.splice(0, count);
    band(pen, polygon, [], colour);
    line(pen, [...polygon, polygon[0]], edge);
  }
  if (weights[frame]) return;
  pen.fillStyle = "rgba(255, 255, 255, 0.75)"; // a pause has no shape, so the one at rest is only a ghost
  pen.fillRect(0, 0, width, height);
}

function drawAreas(frame) {
  const [pen, width, height] = clearedCanvas("areas");
  const x = (cm) => AXIS + ((width - AXIS - 10) * cm) / 21;
  const y = (area) => height - 40 - ((height - 60) * Math.log(clamp(area, 0.1, 20) / 0.1)) / Math.log(200);
  for (const area of [0.1, 0.3, 1, 3, 10]) {
    line(pen, [[x(0), y(area)], [x(21), y(area)]], "#e5e5e5");
    text(pen, String(area), AXIS - 6, y(area), "right");
  }
  for (let cm = 0; cm <= 20; cm += 5) text(pen, String(cm), x(cm), height - 28);
  text(pen, "distance from the glottis (cm)", x(10.5), height - 10);
  text(pen, "area (cm²)", 4, 8, "left");
  const length = data.length[frame];
  if (length == null) return;
  const steps = (areas) => areas.flatMap((area, k) => [k, k + 1].map((edge) => [x((edge * length) / areas.length), y(area)]));
  const [mean, low, high] = data.areas.map((rows) => steps(rows[frame]));
  band(pen, low, high, BAND);
  line(pen, mean, INK, 2);
}

function describe(now, frame) {
  const label = data.labels.find(([start, end]) => start <= now && now < end);
  const parts = [`${now.toFixed(2)} s`, ...(label ? [label[2]] : [])];
  const [mean, , high] = data.formants.map((rows) => rows[frame] ?? []);
  if (mean.every((hertz) => hertz == null)) parts.push("not voiced");
  mean.forEach((hertz, k) => hertz != null && parts.push(`F${k + 1} ${hertz} ± ${high[k] - hertz} Hz`));
  if (data.length[frame] != null) parts.push(`length ${data.length[frame].toFixed(1)} cm`);
  return parts.join("  ·  ");
}

function draw() {
  const now = data.start + sound.currentTime, frame = frameAt(now);
  if (now < left || now > left + visible) left = clamp(now - 0.1 * visible, data.start, data.end - visible);
  drawTracks(now);
  (data.outline ? drawOutline : drawTube)(frame);
  drawAreas(frame);
  element("readout").textContent = describe(now, frame);
}

function animate() {
  draw();
  if (!sound.paused) requestAnimationFrame(animate);
}

function moveTo(seconds) {
  sound.currentTime = clamp(seconds, 0, duration);
  draw();
}

element("tracks").onpointerdown = element("tracks").onpointermove = (event) => {
  const share = clamp((event.offsetX - AXIS) / (event.target.clientWidth - AXIS), 0, 1);
  if (event.buttons) moveTo(left - data.start + share * visible);
};
document.onkeydown = (event) => {
  const frames = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (frames && event.target === document.body) moveTo(sound.currentTime + frames * step);
};
element("speed").onchange = (event) => (sound.playbackRate = Number(event.target.value));
sound.onplay = animate;
sound.onseeked = spectrogram.onload = window.onresize = draw;
document.title = element("title").textContent = data.title || "statespeech";
element(data.outline ? "about-outline" : "about-tube").hidden = false;
sound.src = data.sound;
spectrogram.src = data.spectrogram;
