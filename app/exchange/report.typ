// An eye's report, after page.typ. Its words come from pdf.py.
#let pictures = {
  let count = report.pictures.len()
  let (across, height) = if count <= 2 { (2, 72mm) } else if count == 3 { (3, 54mm) }
    else if count <= 8 { (4, 38mm) } else { (6, 28mm) }
  grid(columns: (1fr,) * across, gutter: 6pt, ..report.pictures.map(picture => {
    block(width: 100%, height: height, fill: black, below: 4pt, align(center + horizon,
      if picture.svg == none { text(white)[Cannot be shown] }
      else { photograph(picture.svg, "Retinal image") }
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
    #table(columns: (1.1fr, 1fr, 1.1fr, 1.5fr, auto), stroke: (_, _) => (bottom: hairline),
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

#one-page(body)
