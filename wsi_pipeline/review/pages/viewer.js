"use strict";
const TILE = 256;
const EXTRA_ZOOM = 2; // beyond the slide's own pixels
const element = (id) => document.getElementById(id);
const map = L.map("map", { crs: L.CRS.Simple, attributionControl: false, fadeAnimation: false });
let slide, heat, marker;
let hotspots = [];
let visited = -1;

async function get(route, query = {}) {
  const response = await fetch(`${route}?${new URLSearchParams(query)}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// At the deepest zoom a screen pixel is `slide.scale` level-0 pixels.
const toPlace = (x, y) => map.unproject([x / slide.scale[0], y / slide.scale[1]], slide.depth);
const wholeSlide = () => L.latLngBounds(toPlace(0, 0), toPlace(...slide.size));
const model = () => slide.models[element("model").selectedIndex];
const chosen = () => ({ id: slide.id, model: model().name, class: element("class").value });
const rgb = (colour) => `rgb(${colour.join(" ")})`;

// The server sends the probability as red and the class as green, so that the controls are instant.
const HeatLayer = L.GridLayer.extend({
  createTile({ x, y, z }, done) {
    const canvas = Object.assign(document.createElement("canvas"), { width: TILE, height: TILE });
    const image = new Image();
    image.onload = () => {
      const context = canvas.getContext("2d", { willReadFrequently: true });
      context.drawImage(image, 0, 0);
      canvas.values = context.getImageData(0, 0, TILE, TILE).data;
      this.paint(canvas);
      done(null, canvas);
    };
    image.onerror = () => done(new Error(), canvas);
    image.src = `heat/${z}/${x}/${y}?${new URLSearchParams(this.options.query)}`;
    return canvas;
  },

  paint(canvas) {
    const { values } = canvas;
    if (!values) return;
    const lowest = Math.round(255 * element("threshold").value);
    const { colours, query } = this.options;
    const painted = new ImageData(TILE, TILE);
    for (let i = 0; i < values.length; i += 4) {
      if (!values[i + 3] || values[i] < lowest) continue;
      painted.data.set(query.class ? slide.colour_scale[values[i]] : colours[values[i + 1]], i);
      painted.data[i + 3] = 255;
    }
    canvas.getContext("2d").putImageData(painted, 0, 0);
  },
});

function fill(select, names, values = names) {
  const before = select.value;
  select.replaceChildren(...names.map((name, i) => new Option(name, values[i])));
  if (values.includes(before)) select.value = before;
  return values.includes(before);
}

function warn(message) {
  element("notice").textContent = message;
}

async function showSlide() {
  const id = element("slide").value;
  map.eachLayer((layer) => layer.remove());
  slide = heat = undefined;
  element("controls").hidden = true;
  const described = await get("slide", { id });
  if (id !== element("slide").value) return;
  slide = described;
  history.replaceState(null, "", `#${encodeURIComponent(id)}`);
  document.title = id;
  warn(slide.notice);
  map.setMinZoom(0).setMaxZoom(slide.depth + EXTRA_ZOOM).fitBounds(wholeSlide(), { animate: false });
  L.tileLayer(`tile/{z}/{x}/{y}?${new URLSearchParams({ id })}`, {
    bounds: wholeSlide(),
    maxNativeZoom: slide.depth,
    maxZoom: slide.depth + EXTRA_ZOOM,
  })
    .on("tileerror", () => warn("Part of the slide cannot be read. The terminal says why."))
    .addTo(map);
  drawScaleBar();
  fill(element("model"), slide.models.map(({ name }) => name));
  element("controls").hidden = !slide.models.length;
  if (slide.models.length) await showModel();
}

function showModel() {
  const { classes, purpose } = model();
  const numbers = classes.map((_, index) => String(index));
  const select = element("class");
  const before = select.selectedOptions[0]?.text;
  if (classes.length > 2) fill(select, ["all classes", ...classes], ["", ...numbers]);
  else fill(select, classes, numbers);
  const same = [...select.options].find((option) => option.text === before);
  select.value = same?.value ?? (classes.length > 2 ? "" : "1");
  element("purpose").textContent = purpose;
  return showClass();
}

async function showClass() {
  const query = chosen();
  heat?.remove();
  marker?.remove();
  const layer = (heat = new HeatLayer({
    query,
    colours: model().colours,
    bounds: wholeSlide(),
    className: "heat",
    zIndex: 2,
  }));
  heat.on("tileerror", () => warn("Part of the heatmap cannot be read.")).addTo(map);
  applySliders();
  drawLegend(query.class);
  [hotspots, visited] = [[], -1];
  element("hotspot").textContent = "";
  const found = await get("hotspots", query);
  if (layer === heat) hotspots = found;
}

function applySliders() {
  for (const output of document.querySelectorAll("output")) {
    output.value = Number(element(output.htmlFor.value).value).toFixed(2);
  }
  heat.setOpacity(element("opacity").value);
  for (const canvas of heat.getContainer()?.querySelectorAll("canvas") ?? []) heat.paint(canvas);
}

function drawLegend(oneClass) {
  const chip = (className, background) => {
    const span = Object.assign(document.createElement("span"), { className });
    span.style.background = background;
    return span;
  };
  const stops = slide.colour_scale.filter((_, level) => level % 15 === 0).map(rgb);
  const entries = oneClass
    ? ["0 ", chip("scale", `linear-gradient(to right, ${stops})`), " 1"]
    : model().classes.flatMap((name, index) => [
        chip("swatch", rgb(model().colours[index])),
        name,
        document.createElement("br"),
      ]);
  element("legend").replaceChildren(...entries);
}

function visitHotspot(step) {
  if (!hotspots.length) return;
  visited = (Math.max(visited + step, -1) + hotspots.length) % hotspots.length;
  const { x, y, probability, class_name: name } = hotspots[visited];
  const half = model().window / 2;
  const bounds = L.latLngBounds(toPlace(x - half, y - half), toPlace(x + half, y + half));
  marker?.remove();
  marker = L.rectangle(bounds, { color: "#000", weight: 2, fill: false, interactive: false });
  marker.addTo(map);
  map.setView(bounds.getCenter(), Math.min(map.getBoundsZoom(bounds), slide.depth), { animate: false });
  element("hotspot").textContent =
    `Hotspot ${visited + 1} of ${hotspots.length}: P(${name}) ${probability.toFixed(3)}`;
}

const scaleBar = L.DomUtil.create("div", "scale-bar");
Object.assign(L.control({ position: "bottomleft" }), { onAdd: () => scaleBar }).addTo(map);

function drawScaleBar() {
  if (!slide) return;
  const micronsPerPixel = slide.mpp * 2 ** (slide.depth - map.getZoom());
  const longest = 180 * micronsPerPixel;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const microns = decade * [5, 2, 1].find((step) => step * decade <= longest);
  scaleBar.style.width = `${microns / micronsPerPixel}px`;
  scaleBar.textContent = microns >= 1000 ? `${microns / 1000} mm` : `${microns} µm`;
}

let pointer, probing;
async function probe(event) {
  pointer = event.latlng;
  if (probing || !slide) return;
  probing = true;
  try {
    for (let asked; asked !== pointer && slide; ) {
      const point = map.project((asked = pointer), slide.depth);
      const [x, y] = [point.x * slide.scale[0], point.y * slide.scale[1]].map(Math.floor);
      const found = heat ? Object.entries(await get("probabilities", { ...chosen(), x, y })) : [];
      const lines = found.map(([name, probability]) => `P(${name}) ${probability.toFixed(3)}`);
      element("pointer").textContent = `x ${x}, y ${y}\n${lines.join("\n") || "not scored"}`;
    }
  } finally {
    probing = false;
  }
}

const keys = {
  n: () => visitHotspot(1),
  p: () => visitHotspot(-1),
  h: () => heat && (map.hasLayer(heat) ? heat.remove() : heat.addTo(map)),
  0: () => slide && map.fitBounds(wholeSlide()),
};
document.onkeydown = (event) => {
  const action = keys[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault(); // or a list that has the focus would jump to that letter
  action();
};
window.onunhandledrejection = (event) => warn(event.reason.message);
map.on("zoomend", drawScaleBar).on("mousemove", probe);
element("slide").onchange = showSlide;
element("model").onchange = showModel;
element("class").onchange = showClass;
element("opacity").oninput = element("threshold").oninput = applySliders;
element("next").onclick = keys.n;

get("slides").then((ids) => {
  fill(element("slide"), ids);
  const asked = decodeURIComponent(location.hash.slice(1));
  if (ids.includes(asked)) element("slide").value = asked;
  return showSlide();
});
