//! Bars of jobs a second, as SVG. Each work has its own scale.

const ROW: usize = 22;
const LONGEST_BAR: f64 = 480.0;

pub fn draw(works: &[(&str, Vec<(String, f64)>)]) -> String {
    let (mut body, mut y) = (String::new(), 6);
    for (title, rates) in works {
        y += ROW;
        body +=
            &format!(r#"<text x="16" y="{y}" font-weight="bold">{title}, in jobs a second</text>"#);
        let most = rates.iter().map(|(_, rate)| *rate).fold(0.0, f64::max);
        for (index, (label, rate)) in rates.iter().enumerate() {
            y += ROW;
            let (width, colour) =
                (rate / most * LONGEST_BAR, if index == 0 { "#0b7a6e" } else { "#aab3bf" });
            let hundreds = (rate / 100.0).round() as u64;
            body += &format!(
                r#"<text x="16" y="{y}">{label}</text><rect x="130" y="{}" width="{width:.0}" height="16" rx="2" fill="{colour}"/><text x="{:.0}" y="{y}">{},{}00</text>"#,
                y - 13,
                width + 136.0,
                hundreds / 10,
                hundreds % 10,
            );
            body.push('\n');
        }
        y += ROW / 2;
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="690" height="{0}" viewBox="0 0 690 {0}" font-family="sans-serif" font-size="13" fill="#17202b"><rect width="100%" height="100%" rx="8" fill="#fff"/>
{body}</svg>
"##,
        y + 8
    )
}
