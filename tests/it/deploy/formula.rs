//! Evaluates the part of KEDA's formula language that the chart and the manifests use.

use std::collections::{BTreeMap, VecDeque};

/// Panics on a name that no trigger has, which KEDA refuses too, and on syntax that it does not know.
pub fn evaluate(formula: &str, triggers: &BTreeMap<&str, f64>) -> f64 {
    let token = regex::Regex::new(r"[\w.]+|\S").unwrap();
    let tokens = token.find_iter(formula).map(|found| found.as_str()).collect();
    let mut reader = Reader { tokens, triggers };
    let value = reader.choice();
    assert!(reader.tokens.is_empty(), "{formula} goes on with {:?}", reader.tokens);
    value
}

struct Reader<'a> {
    tokens: VecDeque<&'a str>,
    triggers: &'a BTreeMap<&'a str, f64>,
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

    /// A sum, or `A > B ? THEN : OTHERWISE`.
    fn choice(&mut self) -> f64 {
        let left = self.sum();
        if !self.takes(">") {
            return left;
        }
        let right = self.sum();
        self.expect("?");
        let then = self.choice();
        self.expect(":");
        let otherwise = self.choice();
        if left > right { then } else { otherwise }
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
            "max" => {
                self.expect("(");
                let mut largest = self.choice();
                while self.takes(",") {
                    largest = largest.max(self.choice());
                }
                self.expect(")");
                largest
            }
            word => word.parse().unwrap_or_else(|_| {
                *self.triggers.get(word).unwrap_or_else(|| panic!("no trigger is called {word}"))
            }),
        }
    }
}
