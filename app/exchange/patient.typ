// A patient's outcome, after page.typ. Its words come from patient_pdf.py.
#let picture(eye) = block(width: 100%, height: 50mm, fill: if eye.picture == none { luma(94%) } else { black },
  align(center + horizon, if eye.picture == none { text(grey, eye.instead) }
    else { photograph(eye.picture, eye.name) }))

#let row(index, title) = {
  let cells = report.eyes.map(eye => eye.cells.at(index))
  if cells.all(cell => cell == "") { return () }
  (text(grey, title), ..cells.map(cell =>
    if index == 0 or cell.starts-with(regex("Found|Suspected")) { strong(cell) } else { cell }))
}

#one-page[
  = Eye screening result
  #if report.notice != "" { par(strong(report.notice)) }
  #line(length: 100%, stroke: hairline)
  #grid(columns: (auto,) * report.facts.len(), column-gutter: 26pt, row-gutter: 6pt,
    ..report.facts.map(fact => text(8pt, grey, fact.first())),
    ..report.facts.map(fact => text(10.5pt, weight: 600, fact.last())))

  #verdict(report.recommendation, {
    par(text(11pt, report.meaning))
    par(strong(report.status))
    report.reasons.map(par).join()
  })

  #set text(10pt)
  #table(columns: (42mm, ..(1fr,) * report.eyes.len()), stroke: (_, _) => (bottom: hairline),
    inset: (left: 0pt, right: 8pt, y: 6pt),
    table.header([], ..report.eyes.map(eye => text(11pt, weight: 600, eye.name))),
    ..report.rows.enumerate().map(pair => row(..pair)).flatten(),
    text(grey)[Photograph], ..report.eyes.map(picture))

  == What the software looked at
  #set par(spacing: 5.5pt, leading: 4pt)
  #text(8pt, grey, report.scope.map(par).join())
]
