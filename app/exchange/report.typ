// The layout of a report's page. Its words come from pdf.py.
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

#let pictures = {
  let count = report.pictures.len()
  let (across, height) = if count <= 2 { (2, 72mm) } else if count == 3 { (3, 54mm) }
    else if count <= 8 { (4, 38mm) } else { (6, 28mm) }
  grid(columns: (1fr,) * across, gutter: 6pt, ..report.pictures.map(picture => {
    block(width: 100%, height: height, fill: black, below: 4pt, align(center + horizon,
      if picture.jpeg == () { text(white)[Cannot be shown] }
      else { image(bytes(picture.jpeg), width: 100%, height: 100%, fit: "contain", alt: "Retinal image") }
    ))
    text(8pt, picture.caption)
  }))
}

#let body = [
  = Retinal screening report
  #if report.notice != "" { par(strong(report.notice)) }
  #line(length: 100%, stroke: hairline)
  #grid(columns: (3fr, 3fr, 2fr, 1.5fr), column-gutter: 10pt, row-gutter: 6pt,
    ..report.facts.map(fact => text(8pt, grey, fact.first())),
    ..report.facts.map(fact => text(10.5pt, weight: 600, fact.last())))

  #if report.withdrawn [
    #verdict[Withdrawn][
      Every image of this visit was moved to another eye, or withdrawn. Disregard any earlier
      report on it: this eye has no result #if report.standing [from the models] for this date.
    ]
    #if report.standing {
      verdict(report.recommendation, { par(strong(report.status)); report.reasons.map(par).join() })
      if report.note not in (none, "") { heading(level: 2)[Clinician's note]; par(report.note) }
    }
    #text(8pt, grey, report.scope.last())
  ] else [
    #verdict(report.recommendation, { par(strong(report.status)); report.reasons.map(par).join() })
    #if report.note not in (none, "") [
      == Clinician's note
      #report.note
    ]
    == Findings
    #table(columns: (auto, auto, auto, 1fr, auto), stroke: (_, _) => (bottom: hairline),
      inset: (left: 0pt, right: 11pt, y: 5pt),
      table.header(..([Disease], [Clinician], [Models], [Probability], [Images]).map(text.with(8pt, grey))),
      ..report.findings.flatten().map(cell =>
        if cell.starts-with(regex("Present|Suspicious|Disagree")) { strong(cell) } else { cell }))
    == Images #text(8pt, grey, weight: 400, report.images)
    #pictures
    #if report.earlier != "" [
      == Latest earlier visits
      #report.earlier
    ]
    == What the models looked at
    #set par(spacing: 5.5pt, leading: 4pt)
    #text(8pt, grey, report.scope.map(par).join())
  ]
]

// Whatever would spill onto a second page shrinks the whole instead, so nothing is cut off.
#layout(room => {
  let zoom = 1.0
  let sized(zoom) = block(width: room.width / zoom, body)
  while measure(sized(zoom)).height * zoom > room.height { zoom *= 0.94 }
  scale(zoom * 100%, origin: top + left, reflow: true, sized(zoom))
})
