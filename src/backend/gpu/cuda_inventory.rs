//! What NVIDIA's driver says of its GPUs without opening one.

use std::ffi::c_int;

use anyhow::Result;
use cudarc::driver::sys::CUdevice_attribute as Attribute;

use super::cuda::{attribute, cuda};
use super::{Inventory, Specification};

pub fn inventory(devices: usize) -> Result<Inventory> {
    let version: c_int = cuda!(version => cuDriverGetVersion(version))?;
    let specify = |device: usize| {
        let reaches = |peer: usize| -> Result<bool> {
            let (device, peer) = (device as c_int, peer as c_int);
            Ok(device == peer || cuda!(can => cuDeviceCanAccessPeer(can, device, peer))? != 0)
        };
        Ok(Specification {
            architecture: format!(
                "sm_{}{}",
                attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?
            ),
            memory: cuda!(bytes => cuDeviceTotalMem_v2(bytes, device as c_int))?,
            reaches: (0..devices).map(reaches).collect::<Result<_>>()?,
        })
    };
    Ok(Inventory {
        version: (version / 1000, version % 1000 / 10),
        devices: (0..devices).map(specify).collect::<Result<_>>()?,
    })
}
