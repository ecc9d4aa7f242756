//! Evaluates the part of KEDA's formula language that the chart and the manifests use.

use std::collections::{BTreeMap, VecDeque};

/// Each trigger's value by its name, or none if KEDA has lost it.
pub type Values<'a> = BTreeMap<&'a str, Option<f64>>;

/// Panics where KEDA would fail, such as on a name that no trigger has, and on syntax that it does not know.
pub fn evaluate(formula: &str, triggers: &Values) -> f64 {
    let token = regex::Regex::new(r"[\w.]+|\S").unwrap();
    let tokens = token.find_iter(formula).map(|found| found.as_str()).collect();
    let mut reader = Reader { tokens, triggers };
    let value = reader.choice();
    assert!(reader.tokens.is_empty(), "{formula} goes on with {:?}", reader.tokens);
    assert!(value.is_finite(), "{formula} computes with a value that is missing");
    value
}

/// It survives every operator, so a result shows whether it was used.
const MISSING: f64 = f64::INFINITY;

struct Reader<'a> {
    tokens: VecDeque<&'a str>,
    triggers: &'a Values<'a>,
}

impl Reader<'_> {
    fn takes(&mut self, token: &str) -> bool {
        let is_next = self.tokens.front() == Some(&token);
        if is_next {
            self.tokens.pop_front();
        }
        is_next
    }

    fn expect(&mut self, token: &str) {
        assert_eq!(self.tokens.pop_front(), Some(token));
    }

    /// A sum, or `CONDITION ? THEN : OTHERWISE`, where the condition is `A > B` or `nil in [A, B]`.
    fn choice(&mut self) -> f64 {
        let holds = if self.takes("nil") {
            self.expect("in");
            self.list("[", "]").contains(&MISSING)
        } else {
            let left = self.sum();
            if !self.takes(">") {
                return left;
            }
            left > self.sum()
        };
        self.expect("?");
        let then = self.choice();
        self.expect(":");
        let otherwise = self.choice();
        if holds { then } else { otherwise }
    }

    fn list(&mut self, open: &str, close: &str) -> Vec<f64> {
        self.expect(open);
        let mut values = vec![self.choice()];
        while self.takes(",") {
            values.push(self.choice());
        }
        self.expect(close);
        values
    }

    fn sum(&mut self) -> f64 {
        let mut value = self.product();
        while self.takes("+") {
            value += self.product();
        }
        value
    }

    fn product(&mut self) -> f64 {
        let mut value = self.operand();
        loop {
            if self.takes("*") {
                value *= self.operand();
            } else if self.takes("/") {
                value /= self.operand();
            } else {
                return value;
            }
        }
    }

    fn operand(&mut self) -> f64 {
        match self.tokens.pop_front().expect("an operand") {
            "(" => {
                let value = self.choice();
                self.expect(")");
                value
            }
            "max" => self.list("(", ")").into_iter().fold(f64::MIN, f64::max),
            word => word.parse().unwrap_or_else(|_| self.triggers[word].unwrap_or(MISSING)),
        }
    }
}
