//! The messages about devices, and how HLO text spells them.

use prost::Message;

use super::text::join;

/// `DeviceAssignmentProto`
#[derive(Message)]
pub struct Assignment {
    #[prost(int64, tag = "1")]
    pub replicas: i64,
    #[prost(int64, tag = "2")]
    pub partitions: i64,
}

/// `ReplicaGroup`
#[derive(Message)]
pub struct Group {
    #[prost(int64, repeated, tag = "1")]
    pub ids: Vec<i64>,
}

/// `CollectiveDeviceListProto`
#[derive(Message)]
pub struct Groups {
    #[prost(message, repeated, tag = "1")]
    pub groups: Vec<Group>,
}

/// `IotaReplicaGroupListProto`
#[derive(Message)]
pub struct IotaGroups {
    #[prost(int64, tag = "1")]
    pub groups: i64,
    #[prost(int64, tag = "2")]
    pub size: i64,
    #[prost(int64, repeated, tag = "3")]
    pub dims: Vec<i64>,
    #[prost(int64, repeated, tag = "4")]
    pub order: Vec<i64>,
}

/// `MeshAxesReplicaGroupListProto`
#[derive(Message)]
pub struct MeshGroups {
    #[prost(message, tag = "1")]
    pub mesh: Option<Mesh>,
    #[prost(message, repeated, tag = "2")]
    pub axes: Vec<AxisRef>,
}

/// `MeshProto`
#[derive(Message)]
pub struct Mesh {
    #[prost(message, repeated, tag = "1")]
    pub axes: Vec<MeshAxis>,
    #[prost(int64, repeated, tag = "2")]
    pub ids: Vec<i64>,
    #[prost(message, tag = "3")]
    pub iota: Option<Iota>,
}

/// `MeshAxis`
#[derive(Message)]
pub struct MeshAxis {
    #[prost(int64, tag = "2")]
    pub size: i64,
}

/// `IotaTransform`
#[derive(Message)]
pub struct Iota {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int64, repeated, tag = "2")]
    pub order: Vec<i64>,
}

/// `AxisRefProto`
#[derive(Message)]
pub struct AxisRef {
    #[prost(int64, tag = "1")]
    pub axis: i64,
    #[prost(message, tag = "2")]
    pub part: Option<Pair>,
}

/// `SourceTarget`, or `SubAxis`
#[derive(Message)]
pub struct Pair {
    #[prost(int64, tag = "1")]
    pub first: i64,
    #[prost(int64, tag = "2")]
    pub second: i64,
}

impl Group {
    pub fn spell(&self) -> String {
        format!("{{{}}}", join(&self.ids, ","))
    }
}

impl IotaGroups {
    pub fn spell(&self) -> String {
        format!("[{},{}]<={}", self.groups, self.size, iota(&self.dims, &self.order))
    }
}

impl MeshGroups {
    /// Axes are named by their numbers.
    pub fn spell(&self) -> String {
        let none = Mesh::default();
        let mesh = self.mesh.as_ref().unwrap_or(&none);
        let sizes = (0..).zip(&mesh.axes).map(|(at, axis)| format!("'{at}'={}", axis.size));
        let ids = mesh.iota.as_ref().map_or(join(&mesh.ids, ","), |it| iota(&it.dims, &it.order));
        let axes = self.axes.iter().map(|AxisRef { axis, part }| match part {
            Some(Pair { first, second }) => format!("'{axis}':({first}){second}"),
            None => format!("'{axis}'"),
        });
        format!("mesh[{}], device_ids=({ids}) {{{}}}", join(sizes, ","), join(axes, ","))
    }
}

fn iota(dims: &[i64], order: &[i64]) -> String {
    format!("[{}]T({})", join(dims, ","), join(order, ","))
}
