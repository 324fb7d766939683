//! A response, and assertions that show all of it when they fail.

pub struct Response {
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|(other, value)| (other == name).then_some(value.as_str()))
    }

    /// The text of every element of this name, still escaped.
    pub fn elements(&self, name: &str) -> Vec<String> {
        let (text, open) = (String::from_utf8_lossy(&self.body), format!("<{name}>"));
        text.split(&open).skip(1).map(|rest| rest.split('<').next().unwrap().into()).collect()
    }

    pub fn element(&self, name: &str) -> String {
        self.elements(name).into_iter().next().unwrap_or_default()
    }

    /// The status, and the error's code if there is one: `403 AccessDenied`.
    pub fn outcome(&self) -> String {
        let code = if self.status < 300 { String::new() } else { self.element("Code") };
        format!("{} {code}", self.status).trim_end().into()
    }

    #[track_caller]
    pub fn assert_status(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", String::from_utf8_lossy(&self.body));
        self
    }

    #[track_caller]
    pub fn assert_outcome(self, outcome: &str) -> Self {
        assert_eq!(self.outcome(), outcome, "{}", String::from_utf8_lossy(&self.body));
        self
    }
}
