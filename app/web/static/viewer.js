// Zoom and pan by Leaflet. At zoom 0, a pixel of the original is a pixel of the screen.

const tool = (label, title, action) => {
  const link = Object.assign(L.DomUtil.create("a"), { href: "#", textContent: label, title });
  Object.assign(link, { role: "button", ariaLabel: title });
  L.DomEvent.disableClickPropagation(link).on(link, "click", L.DomEvent.stop).on(link, "click", action);
  return link;
};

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
  new ResizeObserver(() => show(inView)).observe(element);
  const preview = L.imageOverlay(`${address}/rendition?size=preview`, bounds, {
    alt: "Retinal image",
  }).addTo(view);
  preview.on("error", () => element.classList.add("broken"));

  // The full size is fetched only once the preview has no more detail to give.
  let full;
  const sharpen = () => {
    const { naturalWidth } = preview.getElement();
    const shown = width * 2 ** view.getZoom() * devicePixelRatio;
    if (full || !naturalWidth || naturalWidth >= Math.min(shown, width)) return;
    full = L.imageOverlay(`${address}/rendition`, bounds, { zIndex: 2 }).addTo(view);
    element.classList.add("loading");
    full.on("load error", () => element.classList.remove("loading"));
    full.on("error", () => element.classList.add("broken"));
  };
  preview.on("load", sharpen);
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
  return (name) => {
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
}

const viewers = [...document.querySelectorAll(".viewer")].map(open);

/** Lay this map over each image that has it, in place of any other. */
export function showMap(name) {
  for (const lay of viewers) lay(name);
}
