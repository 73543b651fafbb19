//! DOT's grammar, by recursive descent. Statements take effect as they are read; there is no tree.

use super::super::error::{Cause, Result};
use super::super::wiring::{End, Wiring};
use super::super::{Draft, Edges, Source};
use super::attributes::{Attribute, NodeAttributes, Settings};
use super::cursor::Cursor;
use super::lexer::Token::{self, Symbol};
use super::scopes::{Group, Scopes};

pub(in super::super) fn read(source: &mut Source) -> Result<Draft> {
    let (attributes, scopes, edges, wiring) = Default::default();
    let mut parser = Parser { cursor: Cursor::new(source)?, attributes, scopes, edges, wiring };
    parser.graph()?;

    let Parser { cursor, attributes, edges, wiring, .. } = parser;
    let nodes = cursor.into_nodes();
    let count = nodes.len();
    let names = nodes.into_names();
    let wiring = wiring.finish()?;
    Ok(Draft { costs: attributes.into_costs(count, &names)?, names, edges, wiring })
}

struct Parser<'s, 'a> {
    cursor: Cursor<'s, 'a>,
    attributes: NodeAttributes,
    scopes: Scopes,
    edges: Edges,
    wiring: Wiring,
}

/// What an attribute list describes.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Nodes,
    Other,
}

impl Parser<'_, '_> {
    /// `[strict] digraph [ID] body`
    fn graph(&mut self) -> Result<()> {
        self.cursor.eat(Token::Strict)?;
        if self.cursor.token() == Token::Graph {
            return Err(self.cursor.fault(Cause::Undirected));
        }
        self.cursor.expect(Token::Digraph, "`digraph`")?;
        self.cursor.eat(Token::Id)?;
        self.body()?;
        self.cursor.eat(Symbol(b';'))?;
        match self.cursor.token() {
            Token::End => Ok(()),
            Token::Strict | Token::Graph | Token::Digraph => {
                Err(self.cursor.fault(Cause::SecondGraph))
            }
            _ => Err(self.cursor.unexpected("nothing after the graph's closing `}`")),
        }
    }

    /// `'{' (statement [';'])* '}'`
    fn body(&mut self) -> Result<()> {
        self.cursor.expect(Symbol(b'{'), "`{`")?;
        while !self.cursor.eat(Symbol(b'}'))? {
            self.statement()?;
            self.scopes.end_statement();
            self.cursor.eat(Symbol(b';'))?;
        }
        Ok(())
    }

    fn statement(&mut self) -> Result<()> {
        match self.cursor.token() {
            Token::Node => self.defaults(Subject::Nodes),
            Token::Graph | Token::Edge => self.defaults(Subject::Other),
            Token::Id if self.cursor.next_token() == Symbol(b'=') => {
                self.assignment(Subject::Other, &mut Settings::default())
            }
            _ => {
                let first = self.group("a statement or `}`")?;
                match self.cursor.token() {
                    Token::Arrow => self.edge_statement(first),
                    _ => self.node_statement(&first),
                }
            }
        }
    }

    /// `(graph | node | edge) [ID '='] attribute_lists`
    fn defaults(&mut self, subject: Subject) -> Result<()> {
        self.cursor.advance()?;
        // Graphviz accepts a macro name here, and ignores it.
        if self.cursor.token() == Token::Id && self.cursor.next_token() == Symbol(b'=') {
            self.cursor.advance()?;
            self.cursor.advance()?;
        }
        if self.cursor.token() != Symbol(b'[') {
            return Err(self.cursor.unexpected("`[` after the keyword `graph`, `node` or `edge`"));
        }
        let settings = self.attribute_lists(subject)?;
        self.scopes.set_defaults(settings);
        Ok(())
    }

    fn node_statement(&mut self, group: &Group) -> Result<()> {
        // As in Graphviz, attributes after a subgraph do not reach its nodes.
        if let Group::Anonymous(_) | Group::Named(_) = group {
            return self.attribute_lists(Subject::Other).map(drop);
        }
        let settings = self.attribute_lists(Subject::Nodes)?;
        for &node in self.scopes.nodes(group).iter() {
            self.attributes.apply(node, &settings);
            self.wiring.apply(node, &settings.notes);
        }
        Ok(())
    }

    /// `('->' group)+ [attribute_lists]`, after the first group.
    fn edge_statement(&mut self, mut tails: Group) -> Result<()> {
        // A named subgraph stands for the nodes that it has when the statement ends, and the rest
        // of the statement may reopen it.
        let mut postponed = Vec::new();
        while self.cursor.token() == Token::Arrow {
            let line = self.cursor.line();
            self.cursor.advance()?;
            let heads = self.group("a node or subgraph after `->`")?;
            if matches!(tails, Group::Named(_)) || matches!(heads, Group::Named(_)) {
                postponed.push((tails, heads.clone(), line));
            } else {
                self.connect(&tails, &heads, line)?;
            }
            tails = heads;
        }
        for (tails, heads, line) in postponed {
            self.connect(&tails, &heads, line)?;
        }
        self.attribute_lists(Subject::Other).map(drop)
    }

    fn connect(&mut self, tails: &Group, heads: &Group, line: u64) -> Result<()> {
        // Gathering a subgraph for no edges would be work that the edge limit does not bound.
        if self.scopes.is_empty(tails) || self.scopes.is_empty(heads) {
            return Ok(());
        }
        self.edges.connect(&self.scopes.nodes(tails), &self.scopes.nodes(heads), line)?;
        let has_port = |group: &Group| matches!(group, Group::List(ends) if ends.iter().any(|end| end.port.is_some()));
        if !(has_port(tails) || has_port(heads)) || !self.wiring.keeps(0) {
            return Ok(());
        }
        let [tails, heads] = [tails, heads].map(|group| match group {
            Group::List(ends) => ends.clone(),
            _ => self.scopes.nodes(group).iter().map(|&node| End { node, port: None }).collect(),
        });
        self.wiring.connect(&tails, &heads, line)
    }

    /// `subgraph | node (',' node)*`
    fn group(&mut self, expected: &'static str) -> Result<Group> {
        if let Token::Subgraph | Symbol(b'{') = self.cursor.token() {
            return self.subgraph();
        }
        let first = self.node(expected)?;
        if self.cursor.token() != Symbol(b',') && first.port.is_none() {
            return Ok(Group::Node(first.node));
        }
        let mut nodes = vec![first];
        while self.cursor.eat(Symbol(b','))? {
            nodes.push(self.node("a node after `,`")?);
        }
        Ok(Group::List(nodes))
    }

    /// `[subgraph [ID]] body`
    fn subgraph(&mut self) -> Result<Group> {
        self.cursor.eat(Token::Subgraph)?;
        let name = (self.cursor.token() == Token::Id).then(|| self.cursor.text());
        self.scopes.open(name).map_err(|cause| self.cursor.fault(cause))?;
        self.cursor.eat(Token::Id)?;
        self.body()?;
        Ok(self.scopes.close())
    }

    /// `ID [':' ID [':' ID]]`
    fn node(&mut self, expected: &'static str) -> Result<End> {
        if self.cursor.token() != Token::Id {
            return Err(self.cursor.unexpected(expected));
        }
        let (node, is_new) = self.cursor.node()?;
        if is_new {
            self.attributes.apply(node, self.scopes.defaults());
            self.wiring.apply(node, &self.scopes.defaults().notes);
        }
        self.scopes.mention(node);
        self.cursor.advance()?;
        let mut port = None;
        for expected in ["a port after `:`", "a compass point after `:`"] {
            if self.cursor.eat(Symbol(b':'))? {
                port.get_or_insert_with(|| String::from_utf8_lossy(self.cursor.text()).into());
                self.cursor.expect(Token::Id, expected)?;
            }
        }
        Ok(End { node, port })
    }

    /// `('[' (assignment [';' | ','])* ']')*`
    fn attribute_lists(&mut self, subject: Subject) -> Result<Settings> {
        let mut settings = Settings::default();
        while self.cursor.eat(Symbol(b'['))? {
            while !self.cursor.eat(Symbol(b']'))? {
                self.assignment(subject, &mut settings)?;
                if let Symbol(b';' | b',') = self.cursor.token() {
                    self.cursor.advance()?;
                }
            }
        }
        Ok(settings)
    }

    /// `ID '=' ID`
    fn assignment(&mut self, subject: Subject, settings: &mut Settings) -> Result<()> {
        let attribute = Attribute::named(self.cursor.text()).filter(|_| subject == Subject::Nodes);
        let is_kept = attribute == Some(Attribute::Kernel) || self.wiring.keeps(0);
        let name = (subject == Subject::Nodes && is_kept).then(|| self.cursor.text().to_vec());
        self.cursor.expect(Token::Id, "an attribute or `]`")?;
        self.cursor.expect(Symbol(b'='), "`=` after an attribute's name")?;
        if !matches!(self.cursor.token(), Token::Id | Token::Scientific) {
            return Err(self.cursor.unexpected("a value after `=`"));
        }
        if let Some(attribute) = attribute {
            self.attributes.parse(settings, attribute, self.cursor.text(), self.cursor.line());
        }
        if let Some(name) = name {
            self.wiring.note(&mut settings.notes, &name, self.cursor.text(), self.cursor.line());
        }
        self.cursor.advance()
    }
}
