// Zoom and pan by Leaflet. At zoom 0, a pixel of the original is a pixel of the screen.

import { fill, valuesOf } from "./drafts.js";

const tool = (label, title, action) => {
  const link = Object.assign(L.DomUtil.create("a"), { href: "#", textContent: label, title });
  Object.assign(link, { role: "button", ariaLabel: title });
  L.DomEvent.disableClickPropagation(link).on(link, "click", L.DomEvent.stop).on(link, "click", action);
  return link;
};

const previewOf = (image) => `/v1/images/${image}/rendition?size=preview`;
const pictureOf = (image) => Object.assign(new Image(), { src: previewOf(image), alt: "Retinal image" });
/** In memory only: no patient's image goes into the browser's cache. */
let preloaded = new Map();

export function preload(images) {
  preloaded = new Map(images.map((image) => [image, preloaded.get(image) ?? pictureOf(image)]));
}

const sight = new IntersectionObserver(
  (entries) => {
    for (const { target, intersectionRatio } of entries) {
      target.inSight = intersectionRatio >= 0.5;
      noteSeen(target);
    }
  },
  { threshold: 0.5 },
);

function noteSeen(element) {
  if (element.inSight && element.dataset.state === "loaded") element.dataset.seen = "yes";
}

function open(element) {
  const { image, width, height, maps } = element.dataset;
  const address = `/v1/images/${image}`;
  const bounds = L.latLngBounds([0, 0], [Number(height), Number(width)]);
  const view = L.map(element, {
    crs: L.CRS.Simple,
    attributionControl: false,
    maxBounds: bounds.pad(0.3),
    minZoom: -10,
    maxZoom: 3,
    zoomSnap: 0,
    scrollWheelZoom: false,
    trackResize: false,
  });
  // What is in view stays in view when a tablet is turned, or the image goes full screen.
  let inView;
  const show = (area) => {
    view.invalidateSize().fitBounds(area, { animate: false });
    inView = area;
  };
  const fit = () => show(bounds);
  fit();
  view.on("moveend", () => (inView = view.getBounds()));
  const resizing = new ResizeObserver(() => element.offsetWidth && show(inView));
  resizing.observe(element);
  sight.observe(element);
  const early = preloaded.get(image);
  const picture = early && (!early.complete || early.naturalWidth) ? early : pictureOf(image);
  picture.classList.add("retina");
  L.imageOverlay(picture, bounds).addTo(view);

  // The full size is fetched only once the preview has no more detail to give.
  let full;
  const sharpen = () => {
    const { naturalWidth } = picture;
    const shown = width * 2 ** view.getZoom() * devicePixelRatio;
    if (full || !naturalWidth || naturalWidth >= Math.min(shown, width)) return;
    full = L.imageOverlay(`${address}/rendition`, bounds, { zIndex: 2, className: "retina" }).addTo(view);
    element.classList.add("loading");
    full.on("load error", () => element.classList.remove("loading"));
    full.on("error", () => element.classList.add("broken"));
  };
  const settle = () => {
    element.dataset.state = picture.naturalWidth ? "loaded" : "broken";
    noteSeen(element);
    sharpen();
  };
  for (const outcome of ["load", "error"]) picture.addEventListener(outcome, settle);
  if (picture.complete) settle();
  view.on("zoomend", sharpen);

  // Until an image is clicked, the wheel scrolls the page.
  element.addEventListener("focus", () => view.scrollWheelZoom.enable());
  element.addEventListener("blur", () => view.scrollWheelZoom.disable());
  const enlarge = () =>
    document.fullscreenElement ? document.exitFullscreen() : element.requestFullscreen();
  view.zoomControl.getContainer().append(
    tool("1:1", "Full resolution", () => view.setZoom(0)),
    tool("Fit", "Show the whole image", fit),
    ...(document.fullscreenEnabled ? [tool("⤢", "Full screen", enlarge)] : []),
  );

  const boxes = new Map(Object.entries(JSON.parse(maps)));
  let layer, lastArea;
  const lay = (name) => {
    layer?.remove();
    if (!boxes.has(name)) return;
    const [left, top, right, bottom] = boxes.get(name);
    const size = right - left < width / 2 ? "full" : "preview";
    const source = `${address}/maps/${encodeURIComponent(name)}?size=${size}`;
    layer = L.imageOverlay(source, bounds, { zIndex: 3, className: "heatmap" }).addTo(view);
    layer.on("error", () => element.classList.add("broken"));
    // A disc is a speck in a whole image. Toggling one map, though, leaves the view as it is.
    const area = L.latLngBounds([height - bottom, left], [height - top, right]);
    if (!lastArea?.equals(area)) show(area);
    lastArea = area;
  };
  const close = () => {
    resizing.disconnect();
    sight.unobserve(element);
    view.remove();
  };
  return { lay, close };
}

const viewers = new Map();

export function closeViewers() {
  for (const { close } of viewers.values()) close();
  viewers.clear();
}

/** Open the page's images, and keep them as its tools are set. Back finds the tools as they were. */
export function openViewers() {
  const tools = document.querySelector("#tools");
  if (!tools) return;
  let shownMap = "";
  const apply = () => {
    const { channel, brightness, contrast, map = "", last } = valuesOf(tools);
    const filter = `${channel && `url(#${channel})`} brightness(${brightness}%) contrast(${contrast}%)`;
    const untouched = !channel && brightness === "100" && contrast === "100";
    document.querySelector("main").style.setProperty("--filter", untouched ? "none" : filter);
    for (const visit of document.querySelectorAll(".last-visit")) visit.hidden = !last;
    for (const element of document.querySelectorAll(".viewer")) {
      if (!viewers.has(element) && element.offsetWidth) viewers.set(element, open(element));
    }
    if (map !== shownMap) for (const { lay } of viewers.values()) lay(map);
    shownMap = map;
    document.querySelector("#legend").hidden = !map;
  };
  const remember = () => history.replaceState({ tools: valuesOf(tools) }, "");
  fill(tools, history.state?.tools ?? {});
  tools.addEventListener("input", ({ target }) => (apply(), target.type === "range" || remember()));
  tools.addEventListener("change", remember);
  tools.addEventListener("reset", () => setTimeout(() => (apply(), remember())));
  apply();
}

export function viewerKeys(cycle) {
  const next = (name) => () => cycle(document.querySelector(`#tools [name=${name}]`)?.closest(".choice"));
  return { v: next("channel"), h: next("map"), l: next("last") };
}
