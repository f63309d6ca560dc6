//! Meshes and shardings, and the pretty forms of Shardy's ops.

use hlox_ir::{AxisRef, Mesh};

use super::Parser;
use crate::stablehlo::Result;
use crate::stablehlo::program::{Attribute, Operation, Types};

type Read<'a> = fn(&mut Parser<'a>) -> Result<Attribute<'a>>;

impl<'a> Parser<'a> {
    /// `@name = <...> {attributes}`
    pub(super) fn mesh(&mut self, operation: &mut Operation<'a>) -> Result<Types> {
        operation.attributes.push(("sym_name", Attribute::Name(self.cursor.symbol()?)));
        self.cursor.expect("=")?;
        self.cursor.eat("#sdy.mesh");
        operation.attributes.push(("mesh", self.shardy_mesh()?));
        self.optional_dictionary(&mut operation.attributes)?;
        Ok(Types::new())
    }

    /// Reads what is in the next brackets. A fault there matters only to several devices.
    pub(super) fn hint(&mut self, read: Read<'a>) -> Result<Attribute<'a>> {
        let mut after = self.cursor;
        after.skip_brackets()?;
        let attribute = read(self).unwrap_or_else(Attribute::Refused);
        self.cursor = after;
        Ok(attribute)
    }

    /// `<["x"=2, "y"=4], device_ids=[...]>`
    pub(super) fn shardy_mesh(&mut self) -> Result<Attribute<'a>> {
        let mut mesh = Mesh::default();
        self.list(["<", ">"], |parser| {
            if parser.cursor.eat_word("device_ids") {
                parser.cursor.expect("=")?;
                return parser.list(["[", "]"], |p| p.cursor.integer().map(|id| mesh.ids.push(id)));
            }
            parser.list(["[", "]"], |Self { cursor, .. }| {
                let name = cursor.string()?.into();
                cursor.expect("=")?;
                cursor.integer().map(|size| mesh.axes.push((name, size)))
            })
        })?;
        Ok(Attribute::Mesh(mesh.into()))
    }

    /// `<axes=[<name = "x", size = 2>], device_ids=dense<...> : type>`
    pub(super) fn stablehlo_mesh(&mut self) -> Result<Attribute<'a>> {
        let mut mesh = Mesh::default();
        self.list(["<", ">"], |parser| {
            let key = parser.cursor.word()?;
            parser.cursor.expect("=")?;
            if key == "device_ids" {
                return parser.attribute()?.device_ids().map(|ids| mesh.ids = ids);
            }
            parser.list(["[", "]"], |Self { cursor, .. }| {
                cursor.eat("#stablehlo.mesh_axis");
                ["<", "name", "="].iter().try_for_each(|token| cursor.expect(token))?;
                let name = cursor.string()?.into();
                [",", "size", "="].iter().try_for_each(|token| cursor.expect(token))?;
                mesh.axes.push((name, cursor.integer()?));
                cursor.expect(">")
            })
        })?;
        Ok(Attribute::Mesh(mesh.into()))
    }

    /// `<name = "x", sub_axis_info = (1)2>`
    pub(super) fn stablehlo_axis(&mut self) -> Result<Attribute<'a>> {
        ["<", "name", "="].iter().try_for_each(|token| self.cursor.expect(token))?;
        let axis = self.axis(&[",", "sub_axis_info", "="])?;
        self.cursor.expect(">").map(|()| axis)
    }

    /// A name, and perhaps some tokens and `(1)2`.
    fn axis(&mut self, before_part: &[&str]) -> Result<Attribute<'a>> {
        let cursor = &mut self.cursor;
        let (name, mut part) = (cursor.string()?.into(), None);
        if before_part.iter().all(|token| cursor.eat(token)) {
            cursor.expect("(")?;
            let before = cursor.integer()?;
            cursor.expect(")")?;
            part = Some((before, cursor.integer()?));
        }
        Ok(Attribute::Axis(AxisRef { name, part }.into()))
    }

    /// `{"x", "y":(1)2}`
    fn axes(&mut self) -> Result<Attribute<'a>> {
        let mut axes = Vec::new();
        self.list(["{", "}"], |parser| parser.axis(&[":"]).map(|axis| axes.push(axis)))?;
        Ok(Attribute::List(axes))
    }

    /// `{"x", ?}p1`
    fn dimension(&mut self) -> Result<Attribute<'a>> {
        let (mut axes, mut fields) = (Vec::new(), Vec::new());
        self.list(["{", "}"], |parser| {
            match parser.cursor.eat("?") {
                true => fields.push(("is_open", Attribute::Integer(1))),
                false => axes.push(parser.axis(&[":"])?),
            }
            Ok(())
        })?;
        if self.cursor.eat("p") {
            fields.push(("priority", Attribute::Integer(self.cursor.integer()?)));
        }
        fields.push(("axes", Attribute::List(axes)));
        Ok(Attribute::Record(fields))
    }

    /// `<manual_axes{"x"}>`
    pub(super) fn manual_axes(&mut self) -> Result<Attribute<'a>> {
        self.cursor.expect("<manual_axes")?;
        self.axes()
    }

    fn each_in_brackets(&mut self, read: Read<'a>) -> Result<Attribute<'a>> {
        let mut items = Vec::new();
        self.list(["[", "]"], |parser| read(parser).map(|item| items.push(item)))?;
        Ok(Attribute::List(items))
    }

    /// `<@mesh, [{"x"}, {}], replicated={"y"}, unreduced=max{"z"}>`
    pub(super) fn sharding(&mut self) -> Result<Attribute<'a>> {
        self.cursor.expect("<")?;
        let mesh = match self.cursor.eat_word("mesh") {
            true => self.shardy_mesh()?,
            false => Attribute::Name(self.cursor.symbol()?),
        };
        self.cursor.expect(",")?;
        let mut fields = vec![("mesh", mesh), ("dims", self.each_in_brackets(Self::dimension)?)];
        while self.cursor.eat(",") {
            let key = self.cursor.word()?;
            self.cursor.expect("=")?;
            if self.cursor.peek() != b'{' {
                fields.push(("reduction", Attribute::Name(self.cursor.word()?)));
            }
            fields.push((key, self.axes()?));
        }
        self.cursor.expect(">").map(|()| Attribute::Record(fields))
    }

    /// `<[sharding, ...]>`
    pub(super) fn sharding_per_value(&mut self) -> Result<Attribute<'a>> {
        self.cursor.expect("<")?;
        self.each_in_brackets(Self::sharding)
    }

    /// Operands among shardings, axes and keywords, up to the types or to a parenthesis.
    pub(super) fn among_shardings(&mut self, operation: &mut Operation<'a>) -> Result<()> {
        let mut key = "";
        loop {
            match (self.cursor.peek(), key) {
                (b':' | b'(', _) => return Ok(()),
                (b'%', _) => self.operand(operation)?,
                (b'<', _) => operation.attributes.push(("sharding", self.hint(Self::sharding)?)),
                (b'[', "in_shardings" | "out_shardings") => {
                    let shardings = self.hint(|parser| parser.each_in_brackets(Self::sharding))?;
                    operation.attributes.push((key, shardings));
                }
                (b'{', "manual_axes") => operation.attributes.push((key, self.axes()?)),
                (b'0'..=b'9', "group_id") => {
                    operation.attributes.push((key, Attribute::Integer(self.cursor.integer()?)));
                }
                (b'[' | b'{', _) => self.cursor.skip_brackets()?,
                (b'=' | b',', _) => _ = self.cursor.advance(1),
                _ => key = self.cursor.word()?,
            }
        }
    }

    /// `<name>(%x) shardings (%argument: type) { operations } : signature`
    pub(super) fn inline_region(&mut self, operation: &mut Operation<'a>) -> Result<Types> {
        self.among_shardings(operation)?;
        self.operand_list(operation)?;
        self.among_shardings(operation)?;
        let arguments = self.arguments(drop)?;
        operation.regions.push(self.region(&arguments)?);
        self.signature(operation)
    }
}
