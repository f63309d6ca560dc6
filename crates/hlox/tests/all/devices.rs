//! The crate's way to several devices.

use hlox::{Array, Module, Options};

#[test]
fn each_device_takes_its_own_arguments() {
    let text = "HloModule m, replica_count=2
        ENTRY e { x = f32[1] parameter(0)  r = f32[2] all-gather(x), dimensions={0} }";
    let module = Module::parse(text).unwrap();
    assert_eq!(module.devices(), 2);
    let executable = module.compile(&Options::default()).unwrap();
    let arguments = [1f32, 2.0].map(|x| vec![Array::from_slice(&[1], &[x]).unwrap()]);
    let results = executable.run_on_devices(&arguments).unwrap();
    assert_eq!([0, 1].map(|device| results[device][0].as_slice::<f32>().unwrap()), [[1.0, 2.0]; 2]);

    assert!(executable.run(&arguments[0]).unwrap_err().to_string().contains("run_on_devices"));
    assert!(executable.run_on_devices(&arguments[..1]).unwrap_err().to_string().contains("for 1"));
    let error = executable.run_on_devices(&[arguments[0].clone(), Vec::new()]).unwrap_err();
    assert!(error.to_string().contains("device 1: the program takes 1 argument"), "{error}");
}
