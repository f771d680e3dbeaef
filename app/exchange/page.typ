// What every page shares. A page's own layout follows this text, and ends with `one-page`.
#let report = json(bytes(sys.inputs.content))
#let (ink, grey, hairline) = (rgb("#17242b"), rgb("#52626b"), 0.5pt + rgb("#c5cfd4"))
#let accent = if report.refer { rgb("#a32119") } else { rgb("#14566b") }

#set document(title: "Retinal screening report", author: "Retina Screen")
#set text(font: ("Noto Sans", "Noto Sans CJK SC"), size: 9pt, fill: ink, ligatures: false)
#set page(paper: "a4", margin: (x: 17mm, top: 16mm, bottom: 20mm), footer: text(7pt, grey, report.footer))
#set block(spacing: 9pt)
#set par(spacing: 7pt)
#show heading.where(level: 1): set text(17pt, weight: 600)
#show heading.where(level: 2): it => block(above: 15pt, below: 7pt, text(10pt, weight: 600, it.body))
// A long id has no space to break at.
#show regex("[^\s\p{Han}]{24,}"): it => it.text.clusters().map(box).join()

#let verdict(title, body) = block(
  width: 100%, inset: 11pt, above: 13pt, fill: accent.lighten(94%), stroke: (left: 3pt + accent),
  { par(text(16pt, accent, weight: 700, title)); body },
)

#let photograph(svg, alt) = image(bytes(svg), format: "svg", width: 100%, height: 100%, fit: "contain", alt: alt)

// Whatever would spill onto a second page shrinks the whole instead, so nothing is cut off.
#let one-page(body) = layout(room => {
  let zoom = 1.0
  let sized(zoom) = block(width: room.width / zoom, body)
  while measure(sized(zoom)).height * zoom > room.height { zoom *= 0.94 }
  scale(zoom * 100%, origin: top + left, reflow: true, sized(zoom))
})
